// Cholesky of order N <= 48 in registers, in as few instructions as may be: a batch is limited by
// how many a multiprocessor issues, not by how long one matrix takes.
#pragma once
#include "core/rows.cuh"

// A matrix in N / ROWS lanes. It is cut into ROWS bands, and lane r holds row r of each. A warp
// then shares each root and each read of a column among more matrices, and the upper bands skip
// the columns to their right.
template <class T, int N, int ROWS> struct LaneRows {
  static constexpr int kLanes = N / ROWS;
  static_assert(kLanes >= kPack<T>, "columns are read in packs");
  using Exchange = ColumnExchange<T>[ROWS];

  T rows[ROWS][N];
  Real<T> pivots[ROWS]; // The diagonal, which `rows` does not hold.

  // Leaves L below the diagonal, zeros elsewhere, and in `pivots` the squares of L's diagonal.
  // Columns from `n` on are left meaningless.
  __forceinline__ void factor(int n, Exchange& exchange) {
#pragma unroll
    for (int i = 0; i < ROWS * N; ++i) {
      if (i % N >= width(i / N)) rows[i / N][i % N] = {};
    }
    factor_from<0>(n, exchange);
  }

  // The columns in which a band has entries below the diagonal.
  static __forceinline__ constexpr int width(int band) { return (band + 1) * kLanes - 1; }

  // This is a recursion because the compiler declines to unroll the largest of the equivalent
  // loops.
  template <int J> __forceinline__ void factor_from(int n, Exchange& exchange) {
    constexpr int top = (J + 1) / kLanes; // The first band with a row below row J.
    const unsigned lane = threadIdx.x % 32, r = lane % kLanes;
    const Real<T> inverse = inverse_root(shuffle<kLanes>(pivots[J / kLanes], J % kLanes));
#pragma unroll
    for (int band = top; band < ROWS; ++band) {
      // A choice and not a product, so that a bad pivot's NaN stays out of the rows above it.
      rows[band][J] = band > J / kLanes || r > J % kLanes ? rows[band][J] * inverse : T{};
      pivots[band] = minus_norm(pivots[band], rows[band][J]);
    }
    if constexpr (J < N - 2) {
      if (J % 4 == 3 && J + 1 >= n) return;
#pragma unroll
      for (int band = top; band < ROWS; ++band) exchange[band].column[J % 2][lane] = rows[band][J];
      __syncwarp(); // Column J is whole, and no lane still reads column J - 1.
#pragma unroll
      for (int first = (J + 1) / kPack<T> * kPack<T>; first < N - 1; first += kPack<T>) {
        const Pack<T> below =
            pack_at<kPack<T>>(exchange[first / kLanes].column[J % 2] + (lane - r) + first % kLanes);
#pragma unroll
        for (int i = 0; i < ROWS * kPack<T>; ++i) {
          const int band = i / kPack<T>, k = first + i % kPack<T>;
          if (k > J && k < width(band)) {
            rows[band][k] = mul_add(-rows[band][J], conj(below.at[k - first]), rows[band][k]);
          }
        }
      }
      if constexpr (J % 4 == 2 || sizeof(rows) > 256) pin_from(J + 1);
      factor_from<J + 1>(n, exchange);
    }
  }

  // Left alone, the compiler puts off the updates and runs out of registers for their operands.
  __forceinline__ void pin_from(int column) {
#pragma unroll
    for (int i = 0; i < ROWS * N; ++i) {
      if (i % N < column || i % N >= width(i / N)) continue;
      T& entry = rows[i / N][i % N];
      if constexpr (kIsComplex<T>) {
        pin(entry.re), pin(entry.im);
      } else {
        pin(entry);
      }
    }
  }
};
