// A warp's exact products of digits, for 32 lines of A by 16 of B.
#pragma once
#include "core/ptx.cuh"
#include "gemm/digits.cuh"

// For each of four leading digits, a whole number that is at most the size of its entry in that
// digit's units. The later digits may take up to 128 / 255 away from it.
__forceinline__ unsigned least_sizes(unsigned digits) {
  const unsigned sizes = digits ^ signs_of_bytes(digits); // A negative one's is already one less.
  return sizes - (((sizes + 0x7f7f7f7f) & ~digits & 0x80808080) >> 7);
}

// A lane has 16 sums. With g = lane / 4 and t = lane % 4, sum (i, j) is that of line g + 8i of A
// and line 2t + j % 2 + 8 (j / 2) of B.
//
// Digits p and q add to level p + q. The levels past the last are dropped. With the digits' own
// rounding, that puts a term off by at most 9 / 2^64 of its lines' scales, or by nothing if either
// factor is zero. No level overflows while K is below 2^14.
//
// With BOUNDED, a guard can tell when that is too much. Without it there is a ninth level, since
// the dropped products of equal entries all have one sign, and would add up past Cholesky's gate.
template <bool BOUNDED> class DigitSums {
public:
  // The exponents of two lines may add up to this, either way, and leave every value normal.
  static constexpr int kWidestScale = 900;

  // `meanwhile` runs once the tensor cores have work.
  template <class Meanwhile>
  __forceinline__ void add(const Step& a, int a_line, const Step& b, int b_line,
                           Meanwhile meanwhile) {
    const int lane = threadIdx.x % 32;
    unsigned right[kDigits][4];
#pragma unroll
    for (int p = 0; p < kDigits; ++p) {
      unsigned left[2][4];
#pragma unroll
      for (int m = 0; m < 2; ++m) {
        load_matrices(left[m], &a.at[p][lane / 16][a_line + 16 * m + lane % 16]);
      }
#pragma unroll
      for (int q = 0; q < kDigits && p + q < kLevels; ++q) {
        if (p == 0)
          load_matrices(right[q], &b.at[q][lane / 8 % 2][b_line + lane / 16 * 8 + lane % 8]);
        multiply(levels[p + q], left, right[q]);
      }
      if (p == 0) meanwhile();
      if (p == 0 && BOUNDED) add_bounds(left, right[0]);
    }
  }

  // At most the sum of the terms' sizes, in units of 2^-14 of the scales.
  __forceinline__ int bound(int i, int j) const { return at(bounds, i, j); }

  // The sum, rounded once, for lines whose exponents add up to `exponent`. Integers do all but the
  // rounding, since an FP64 instruction costs as much as 14 terms.
  __forceinline__ double value(int i, int j, int exponent) const {
    long long high = 0, low = 0;
#pragma unroll
    for (int level = 0; level < kDigits; ++level) {
      int sum = at(levels[level], i, j);
      pin(sum); // Or all are widened at once, and spill.
      (level < 4 ? high : low) += 1ll * sum * (1 << 8 * (3 - level % 4));
    }
    if constexpr (!BOUNDED) low += at(levels[kDigits], i, j) + 128 >> 8;
    high += low >> 32;
    const int room = min(32, __clzll(high ^ high >> 63) - 1);
    const long long leading = 1ull * high << room | (low & 0xffffffffull) >> (32 - room);
    const double x = leading;
    const int shift = leading ? exponent - 38 - room : 0;
    return __hiloint2double(__double2hiint(x) + shift * (1 << 20), __double2loint(x));
  }

private:
  using Level = int[2][2][4];
  static constexpr int kLevels = kDigits + !BOUNDED;
  Level levels[kLevels] = {}, bounds = {};

  static __forceinline__ int at(const Level& level, int i, int j) {
    return level[i / 2][j / 2][2 * (i % 2) + j % 2];
  }

  static __forceinline__ void multiply(Level& level, const unsigned (&left)[2][4],
                                       const unsigned (&right)[4]) {
#pragma unroll
    for (int m = 0; m < 2; ++m) {
#pragma unroll
      for (int n = 0; n < 2; ++n) mma_int8(level[m][n], left[m], {right[2 * n], right[2 * n + 1]});
    }
  }

  __forceinline__ void add_bounds(const unsigned (&left)[2][4], const unsigned (&right)[4]) {
    unsigned left_sizes[2][4], right_sizes[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      left_sizes[0][i] = least_sizes(left[0][i]), left_sizes[1][i] = least_sizes(left[1][i]);
      right_sizes[i] = least_sizes(right[i]);
    }
    multiply(bounds, left_sizes, right_sizes);
  }
};
