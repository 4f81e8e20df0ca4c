// How a tensor core adds TF32 or FP16 products to a float32. PTX leaves that open, so this is the
// model that MMA-Sim, and Khattak and Mikaitis, measured on cards. docs/emulator.md describes it.
#pragma once
#include <algorithm>
#include <cmath>

#include "machine.h"

struct TensorCore {
  int block_bytes;    // Of a row of A: the products that are added at once.
  int fraction_bits;  // That each term keeps, below the block's largest exponent.
  int least_exponent; // That a block is aligned to.
};

constexpr TensorCore kAmpere{16, 24, -132}; // And Ada.
constexpr TensorCore kHopper{32, 25, -133}; // And Blackwell.

// The exponent that a format whose least is `least` stores for x. A zero has no say in alignment.
inline int32_t stored_exponent(float x, int32_t least) {
  return x == 0 ? -1000 : std::max(int32_t(to_bits(x) >> 23 & 0xff) - 127, least);
}

inline double power_of_two(int32_t exponent) {
  return from_bits<double>(u64(exponent + 1023) << 52);
}

// Towards zero, except that overflow gives Inf. No zero is negative.
inline float cut_to_float(double exact) {
  const float nearest = exact;
  const bool rounded_up = (std::fabs(nearest) > std::fabs(exact)) & (std::fabs(exact) < 0x1p128);
  const float cut = from_bits<float>(u32(to_bits(nearest)) - rounded_up) + 0.0f;
  return from_bits<float>(exact != exact ? 0x7fffffff : u32(to_bits(cut)));
}

template <int ROWS, int COLS> struct Operand {
  double value[ROWS][COLS];
  int32_t exponent[ROWS][COLS];

  Operand(const float (&matrix)[ROWS][COLS], int32_t least_exponent) {
    for (int i = 0; i < ROWS; ++i) {
      for (int j = 0; j < COLS; ++j) {
        value[i][j] = matrix[i][j];
        exponent[i][j] = stored_exponent(matrix[i][j], least_exponent);
      }
    }
  }
};

// Adds row m of A B to d. A row of A is 32 bytes in both formats.
template <const TensorCore& CORE, int K>
void add_products(float (&d)[8], int m, const Operand<16, K>& a, const Operand<K, 8>& b) {
  constexpr int block = K * CORE.block_bytes / 32;
  for (int first = 0; first < K; first += block) {
#pragma GCC                                                                                        \
    unroll 1 // Or it is unrolled before it can be vectorised, and runs several times slower.
    for (int n = 0; n < 8; ++n) {
      // A product is not normalised: its exponent is the sum of its factors'.
      int32_t largest = std::max(stored_exponent(d[n], -126), +CORE.least_exponent);
      for (int k = 0; k < block; ++k) {
        largest = std::max(largest, a.exponent[m][first + k] + b.exponent[first + k][n]);
      }
      const double scale = power_of_two(CORE.fraction_bits - largest);
      double sum = std::trunc(d[n] * scale); // Of small whole numbers, so it is exact.
      for (int k = 0; k < block; ++k) {
        sum += std::trunc(a.value[m][first + k] * b.value[first + k][n] * scale);
      }
      d[n] = cut_to_float(sum * power_of_two(largest - CORE.fraction_bits));
    }
  }
}
