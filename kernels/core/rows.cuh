// Substitution of order N <= 32 in registers.
#pragma once
#include "core/pivot.cuh"
#include "core/tile.cuh"

// Where a warp passes columns between its lanes; two, so that one barrier a column is enough.
template <class T> struct alignas(16) ColumnExchange {
  T column[2][32];
};

// One thread solves L x = b for its own right-hand side. L is in shared memory, with row j at
// row_of(j); only entries below the diagonal are used. It finds the unknowns from TOP up to BOTTOM,
// given those above.
template <int TOP, int BOTTOM, class T, int N, class RowOf, class Divisor>
__forceinline__ void substitute(T (&x)[N], RowOf row_of, const Divisor* diagonal) {
#pragma unroll
  for (int first = 0; first < BOTTOM; first += kPack<T>) {
#pragma unroll
    for (int j = larger(first, TOP); j < BOTTOM; ++j) {
      const Pack<T> l = pack_at<kPack<T>>(row_of(j) + first);
#pragma unroll
      for (int k = first; k < first + kPack<T>; ++k) {
        if (k < j) x[j] = mul_add(-x[k], l.at[k - first], x[j]);
      }
      if (j < first + kPack<T>) x[j] = diagonal[j].divide(x[j]);
    }
  }
}

// The same for a right-hand side in shared memory, and for conj(L) if `conjugate`. Unknowns from
// `n` on may be skipped, if they are past the first SURE.
template <int N, int SURE = N, class T, class RowOf, class Divisor>
__forceinline__ void substitute_in_place(T* b, RowOf row_of, const Divisor* diagonal,
                                         bool conjugate, int n = N) {
  T x[N];
  read_row(x, b);
#pragma unroll
  for (int j = 0; j < N; ++j) x[j] = conj_if(x[j], conjugate);
  substitute<0, SURE>(x, row_of, diagonal);
  if constexpr (SURE < N) {
    if (n > SURE) substitute<SURE, N>(x, row_of, diagonal);
  }
#pragma unroll
  for (int j = 0; j < N; ++j) x[j] = conj_if(x[j], conjugate);
  write_row(b, x);
}

// Each group of N lanes solves L x = b, with lane r holding row r of L, b and x. Rows from `n`
// on may be skipped, if they are past the first SURE.
template <int SURE = 32, class T, int N, class Divisor>
__forceinline__ T substitute_across_lanes(const T (&row)[N], Divisor diagonal, T b, int n = N) {
  const int r = threadIdx.x % N;
#pragma unroll
  for (int j = 0; j < N - 1; ++j) {
    if (j >= SURE && j % larger(4, N / 4) == 0 && j + 1 >= n) break;
    const T x = shuffle<N>(diagonal.divide(b), j);
    if (r > j) b = mul_add(-x, row[j], b);
  }
  return diagonal.divide(b);
}
