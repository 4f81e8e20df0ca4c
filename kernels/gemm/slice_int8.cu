// Cuts the rows of A into digits (digits.cuh), for gemm_int8.cu. It uses no FP64 arithmetic, which
// would take longer than its loads.
//
// Each matrix from `first` on is cut along K into `parts`, as long as the rows of `digits`. Each
// part has its own scales. Zeros fill the last tile and the last step.
//
// A block takes 8 rows, and a warp 16 entries of each at a time, which are whole sectors in either
// layout.
#include "core/grid.cuh"
#include "gemm/digits.cuh"

__forceinline__ unsigned long long bits_of(double x) { return __double_as_longlong(x); }

// What a scale follows from, over some entries of a line.
struct Survey {
  int largest = 0; // The high word of a magnitude.
  int nonzeros = 0, positives = 0;

  __forceinline__ void add(double x) {
    const bool nonzero = bits_of(x) << 1;
    largest = max(largest, __double2hiint(x) & 0x7fffffff);
    nonzeros += nonzero, positives += nonzero && __double2hiint(x) >= 0;
  }
  __forceinline__ void add(const Survey& other) {
    largest = max(largest, other.largest);
    nonzeros += other.nonzeros, positives += other.positives;
  }
  __forceinline__ Survey of_lane(int lane) const {
    return {shuffle<32>(largest, lane), shuffle<32>(nonzeros, lane), shuffle<32>(positives, lane)};
  }

  __forceinline__ LineScale scale() const {
    const bool normal = largest >= 0x00100000 && largest < 0x7ff00000;
    // The 1 / 64 leaves room for the carry that negative digits pass up to the first.
    const int above = int((largest + 0x4000u) >> 20) - 1022;
    return LineScale::of(normal     ? above
                         : nonzeros ? LineScale::kUnscalable
                                    : 0,
                         nonzeros, positives);
  }
};

// The digits of x as bytes, with the first as the highest.
__forceinline__ unsigned long long digits_of(double x, int exponent) {
  constexpr unsigned long long top = 1ull << 63, halves = 0x0080808080808080;
  const int field = __double2hiint(x) >> 20 & 0x7ff;
  const unsigned long long significand = (bits_of(x) << 11 & ~top) | (field ? top : 0);
  const unsigned below = exponent + 1022 - max(field, 1);
  const unsigned long long size = below < 64 ? ((significand >> below) + 1) >> 1 : 0;
  return ((__double2hiint(x) < 0 ? -size : size) + halves) ^ halves;
}

// Makes word i of the bytes i of all four.
__forceinline__ void transpose_bytes(unsigned (&x)[4]) {
  const unsigned low01 = __byte_perm(x[0], x[1], 0x5140), high01 = __byte_perm(x[0], x[1], 0x7362);
  const unsigned low23 = __byte_perm(x[2], x[3], 0x5140), high23 = __byte_perm(x[2], x[3], 0x7362);
  x[0] = __byte_perm(low01, low23, 0x5410), x[1] = __byte_perm(low01, low23, 0x7632);
  x[2] = __byte_perm(high01, high23, 0x5410), x[3] = __byte_perm(high01, high23, 0x7632);
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    slice_int8(Batch<const T> a_batch, Batch<T> digits, Batch<LineScale> scales, unsigned first,
               unsigned parts) {
  constexpr int height = 8, warps = kBlockThreads / 32, lines = kLinesPerRow<T>;
  constexpr int tile_rows = kTileLines / lines;
  declare_tasks<1, height>();
  auto& surveys_of = shared_memory<Survey[warps][lines][height]>();
  const unsigned bands = digits.rows / height, slab = blockIdx.x / bands;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int row = blockIdx.x % bands * height + lane / 4, start = 16 * warp + 4 * (lane % 4);
  const int begin = slab % parts * digits.cols, depth = min(digits.cols, a_batch.cols - begin);
  const int end = row < a_batch.rows ? depth : 0;
  const Window<const T> a = a_batch[first + slab / parts];
  const auto entry = [&](int k) { return k < end ? a.at(row, begin + k) : T{}; };
  const auto part_of = [](T x, int part) { return part ? imag(x) : real(x); };

  Survey surveys[lines];
#pragma unroll 2
  for (int k = start; k < end; k += 16 * warps) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const T x = entry(k + i);
#pragma unroll
      for (int part = 0; part < lines; ++part) surveys[part].add(part_of(x, part));
    }
  }
#pragma unroll
  for (int part = 0; part < lines; ++part) {
    surveys[part].add(surveys[part].of_lane(lane ^ 1));
    surveys[part].add(surveys[part].of_lane(lane ^ 2));
    if (lane % 4 == 0) surveys_of[warp][part][lane / 4] = surveys[part];
  }
  __syncthreads(); // Every warp has handed in its share of the rows.

  int exponents[lines];
#pragma unroll
  for (int part = 0; part < lines; ++part) {
    Survey whole;
#pragma unroll
    for (int other = 0; other < warps; ++other) whole.add(surveys_of[other][part][lane / 4]);
    exponents[part] = whole.scale().exponent();
    if (start == 0) scales[slab].at(0, line_of<T>(row, part)) = whole.scale();
  }

  Step* steps = reinterpret_cast<Step*>(&digits[slab].at(row - row % tile_rows, 0));
#pragma unroll 1
  for (int k = start; k < ceil_div(depth, kStepDepth) * kStepDepth; k += 16 * warps) {
    const T x[] = {entry(k), entry(k + 1), entry(k + 2), entry(k + 3)};
#pragma unroll
    for (int part = 0; part < lines; ++part) {
      unsigned words[2][4]; // The low and the high halves, and then a digit each, from the last.
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const unsigned long long all = digits_of(part_of(x[i], part), exponents[part]);
        words[0][i] = all, words[1][i] = all >> 32;
      }
      transpose_bytes(words[0]), transpose_bytes(words[1]);
      const int line = line_of<T>(row % tile_rows, part);
#pragma unroll
      for (int i = 0; i < kDigits; ++i) {
        steps[k / kStepDepth].at[kDigits - 1 - i][warp % 2][line].at[lane % 4] =
            words[i / 4][i % 4];
      }
    }
  }
}
