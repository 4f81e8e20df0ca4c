// Instructions that a whole warp runs together: shuffles, votes, the warp barrier and mma.
#include <cmath>

#include "checker.h"

namespace {

void require_whole_warp(Warp& warp, int32_t member_mask) {
  if (Mask(warp[member_mask][0]) != kAllLanes) throw Fault{"only full member masks are emulated"};
}

// Operands: value, in-range predicate, source value, lane, clamp and segment mask, member mask.
void shuffle(Warp& warp, const Instruction& in, Mask mask) {
  require_whole_warp(warp, in.operand[5]);
  Register values;
  for_lanes(mask, [&](int lane) {
    const u32 control = warp[in.operand[4]][lane], segment = control >> 8 & 31;
    const u32 source = (lane & segment) | (warp[in.operand[3]][lane] & 31 & ~segment);
    const bool in_range = source <= ((lane & segment) | (control & 31 & ~segment));
    if (in_range && !(mask >> source & 1)) throw Fault{"shuffle from a lane that has exited"};
    values.lane[lane] = warp[in.operand[2]][in_range ? source : lane];
    warp[in.operand[1]][lane] = in_range;
  });
  for_lanes(mask, [&](int lane) { warp[in.operand[0]][lane] = values.lane[lane]; });
}

void ballot(Warp& warp, const Instruction& in, Mask mask) {
  require_whole_warp(warp, in.operand[2]);
  Mask votes = 0;
  for_lanes(mask, [&](int lane) { votes |= Mask(warp[in.operand[1]][lane] & 1) << lane; });
  warp.assign(in.operand[0], mask, [&](int) { return votes; });
}

void largest(Warp& warp, const Instruction& in, Mask mask) {
  require_whole_warp(warp, in.operand[2]);
  int32_t top = INT32_MIN;
  for_lanes(mask, [&](int lane) { top = std::max(top, int32_t(warp[in.operand[1]][lane])); });
  warp.assign(in.operand[0], mask, [&](int) { return top; });
}

// A row of D += A B in FP64: a chain of fused multiply-adds.
template <int K> void multiply_row(double (&d)[8], const double (&a)[K], const double (&b)[K][8]) {
  for (int k = 0; k < K; ++k) {
    for (int n = 0; n < 8; ++n) d[n] = std::fma(a[k], b[k][n], d[n]);
  }
}

// The same in TF32 or FP16, whose rounding PTX leaves open. The model is a pessimist's: the
// products are exact, but each term is cut to 25 bits below the largest, and their sum is cut to
// float32. The largest is judged by `a_sizes` and `b_sizes`.
template <int K>
void multiply_row(float (&d)[8], const double (&a)[K], const double (&b)[K][8],
                  const double (&a_sizes)[K], const double (&b_sizes)[K][8]) {
#pragma GCC                                                                                        \
    unroll 1 // Or it is unrolled before it can be vectorised, and runs several times slower.
  for (int n = 0; n < 8; ++n) {
    double largest = std::max(0x1p-400, double(std::fabs(d[n])));
    for (int k = 0; k < K; ++k) largest = std::max(largest, std::fabs(a_sizes[k] * b_sizes[k][n]));
    const u64 exponent = std::min<u64>(to_bits(largest) >> 52, 1500) - 24;
    const double scale = from_bits<double>((2046 - exponent) << 52);
    double sum = std::trunc(d[n] * scale);
    for (int k = 0; k < K; ++k) sum += std::trunc(a[k] * b[k][n] * scale);
    const double exact = sum * from_bits<double>(exponent << 52);
    const float nearest = exact;
    const bool rounded_up = (std::fabs(nearest) > std::fabs(exact)) & (std::fabs(exact) < 0x1p128);
    d[n] = from_bits<float>(exact != exact ? 0x7fffffff : u32(to_bits(nearest)) - rounded_up);
  }
}

template <int K> void multiply_row(float (&d)[8], const double (&a)[K], const double (&b)[K][8]) {
  multiply_row(d, a, b, a, b);
}

// Calls visit(bits, i, g, t) for register i of `count` in each lane 4g + t.
template <class Visit> void each(Warp& warp, const int32_t* registers, int count, Visit visit) {
  for (int i = 0; i < count; ++i) {
    u64* lanes = warp[registers[i]];
    for (int g = 0; g < 8; ++g) {
      for (int t = 0; t < 4; ++t) visit(lanes[4 * g + t], i, g, t);
    }
  }
}

// Calls add(row of C, its number) for each row, and leaves the results in D.
template <class T, int M, class Add>
void accumulate(Warp& warp, Mask mask, const int32_t* d_at, const int32_t* c_at, Add add) {
  if (mask != kAllLanes) throw Fault{"mma without all 32 lanes"};
  T c[M][8];
  each(warp, c_at, M / 4, [&](u64 bits, int i, int g, int t) {
    c[g + 8 * (i / 2)][2 * t + i % 2] = from_bits<T>(bits);
  });
  for (int m = 0; m < M; ++m) add(c[m], m);
  each(warp, d_at, M / 4,
       [&](u64& bits, int i, int g, int t) { bits = to_bits(c[g + 8 * (i / 2)][2 * t + i % 2]); });
}

// Operands: the registers of D, A, B and C. With g = lane / 4 and t = lane % 4, register i holds
// A(g + 8 (i % H), t + 4 (i / H)), B(t + 4i, g) and C(g + 8 (i / 2), 2t + i % 2), where H = M / 8.
template <class T, int M, int K> void mma(Warp& warp, const Instruction& in, Mask mask) {
  constexpr int halves = M / 8, a_count = halves * K / 4, b_count = K / 4, c_count = 2 * halves;
  constexpr u64 kept = sizeof(T) == 4 ? 0xffffe000 : ~0ull;
  const int32_t *d_at = in.operand, *a_at = d_at + c_count, *b_at = a_at + a_count;
  double a[M][K], b[K][8];
  each(warp, a_at, a_count, [&](u64 bits, int i, int g, int t) {
    a[g + 8 * (i % halves)][t + 4 * (i / halves)] = from_bits<T>(bits & kept);
  });
  each(warp, b_at, b_count,
       [&](u64 bits, int i, int g, int t) { b[t + 4 * i][g] = from_bits<T>(bits & kept); });
  accumulate<T, M>(warp, mask, d_at, b_at + b_count,
                   [&](T(&row)[8], int m) { multiply_row(row, a[m], b); });
}

// m16n8k16 in FP16. The registers are those of m16n8k8, each with two neighbours in K. The sum is
// cut after every 8 terms, and a subnormal operand cuts the other terms as if it were 2^-14.
void mma_fp16(Warp& warp, const Instruction& in, Mask mask) {
  double a[2][16][8], b[2][8][8], a_sizes[2][16][8], b_sizes[2][8][8];
  const auto read = [](u32 bits, double& value, double& size) {
    value = from_fp16(bits);
    size = value != 0 && std::fabs(value) < 0x1p-14 ? 0x1p-14 : value;
  };
  each(warp, in.operand + 4, 4, [&](u64 bits, int i, int g, int t) {
    const int m = g + 8 * (i % 2);
    for (int k : {2 * t, 2 * t + 1}) read(bits >> k % 2 * 16, a[i / 2][m][k], a_sizes[i / 2][m][k]);
  });
  each(warp, in.operand + 8, 2, [&](u64 bits, int i, int g, int t) {
    for (int k : {2 * t, 2 * t + 1}) read(bits >> k % 2 * 16, b[i][k][g], b_sizes[i][k][g]);
  });
  accumulate<float, 16>(warp, mask, in.operand, in.operand + 10, [&](float (&row)[8], int m) {
    for (int i : {0, 1}) multiply_row(row, a[i][m], b[i], a_sizes[i][m], b_sizes[i]);
  });
}

} // namespace

void add_collectives(Opcodes& o) {
  const auto add = [&](const std::string& name, Handler run) {
    o.add(name, run, Flow::collective);
  };
  add("shfl.sync.idx.u32", shuffle);
  add("vote.sync.ballot.u32", ballot);
  add("redux.sync.max.s32", largest);
  add("bar.warp.sync", [](Warp& warp, const Instruction& in, Mask) {
    require_whole_warp(warp, in.operand[0]);
    warp.synced_at = tick(*warp.block);
  });
  add("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64", mma<double, 8, 4>);
  add("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64", mma<double, 16, 4>);
  add("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", mma<float, 16, 8>);
  add("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", mma_fp16);
}
