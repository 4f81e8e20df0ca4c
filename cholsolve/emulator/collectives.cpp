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

// The same in TF32, whose rounding PTX leaves open. The model is a pessimist's: the products are
// exact, but each term is cut to 25 bits below the largest, and their sum is cut to float32.
template <int K> void multiply_row(float (&d)[8], const double (&a)[K], const double (&b)[K][8]) {
  double largest[8], unit[8], scale[8], sum[8];
  for (int n = 0; n < 8; ++n) largest[n] = std::max(0x1p-400, double(std::fabs(d[n])));
  for (int k = 0; k < K; ++k) {
    for (int n = 0; n < 8; ++n) largest[n] = std::max(largest[n], std::fabs(a[k] * b[k][n]));
  }
  for (int n = 0; n < 8; ++n) {
    const u64 exponent = std::min<u64>(to_bits(largest[n]) >> 52, 1500) - 24;
    unit[n] = from_bits<double>(exponent << 52);
    scale[n] = from_bits<double>((2046 - exponent) << 52);
    sum[n] = std::trunc(d[n] * scale[n]);
  }
  for (int k = 0; k < K; ++k) {
    for (int n = 0; n < 8; ++n) sum[n] += std::trunc(a[k] * b[k][n] * scale[n]);
  }
  for (int n = 0; n < 8; ++n) {
    const double exact = sum[n] * unit[n];
    const float nearest = exact;
    const u32 toward_zero =
        to_bits(nearest) - (std::fabs(nearest) > std::fabs(exact) && std::fabs(exact) < 0x1p128);
    d[n] = from_bits<float>(exact != exact ? 0x7fffffff : toward_zero);
  }
}

// Operands: the registers of D, A, B and C. With g = lane / 4 and t = lane % 4, register i holds
// A(g + 8 (i % H), t + 4 (i / H)), B(t + 4i, g) and C(g + 8 (i / 2), 2t + i % 2), where H = M / 8.
template <class T, int M, int K> void mma(Warp& warp, const Instruction& in, Mask mask) {
  if (mask != kAllLanes) throw Fault{"mma without all 32 lanes"};
  constexpr int halves = M / 8, a_count = halves * K / 4, b_count = K / 4, c_count = 2 * halves;
  constexpr u64 kept = sizeof(T) == 4 ? 0xffffe000 : ~0ull;
  const int32_t *d_at = in.operand, *a_at = d_at + c_count, *b_at = a_at + a_count;
  const int32_t* c_at = b_at + b_count;
  double a[M][K], b[K][8];
  T c[M][8];
  const auto each = [&](const int32_t* registers, int count, auto visit) {
    for (int i = 0; i < count; ++i) {
      u64* lanes = warp[registers[i]];
      for (int g = 0; g < 8; ++g) {
        for (int t = 0; t < 4; ++t) visit(lanes[4 * g + t], i, g, t);
      }
    }
  };
  each(a_at, a_count, [&](u64 bits, int i, int g, int t) {
    a[g + 8 * (i % halves)][t + 4 * (i / halves)] = from_bits<T>(bits & kept);
  });
  each(b_at, b_count,
       [&](u64 bits, int i, int g, int t) { b[t + 4 * i][g] = from_bits<T>(bits & kept); });
  each(c_at, c_count, [&](u64 bits, int i, int g, int t) {
    c[g + 8 * (i / 2)][2 * t + i % 2] = from_bits<T>(bits);
  });
  for (int m = 0; m < M; ++m) multiply_row(c[m], a[m], b);
  each(d_at, c_count,
       [&](u64& bits, int i, int g, int t) { bits = to_bits(c[g + 8 * (i / 2)][2 * t + i % 2]); });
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
}
