// Factorization and substitution of order N <= 32 in registers.
#pragma once
#include "core/pivot.cuh"
#include "core/tile.cuh"

template <class R> __forceinline__ void pin(Complex<R>& x) { pin(x.re), pin(x.im); }

// Where a warp passes columns between its lanes; two, so that one barrier a column is enough.
template <class T> struct alignas(16) ColumnExchange {
  T column[2][32];
};

// Columns J and onward of factor_rows, where `next` is pivot J. This is a recursion because the
// compiler declines to unroll the largest of the equivalent loops.
template <int J, class T, int N>
__forceinline__ void factor_columns(T (&row)[N], Real<T>& pivot, Real<T> next, int n,
                                    ColumnExchange<T>& shared) {
  const int lane = threadIdx.x % 32, r = lane % N;
  if constexpr (J % 4 == 3 || sizeof(row) > 256) {
    // Left alone, the compiler puts off the updates and runs out of registers for their operands.
#pragma unroll
    for (int k = J; k < N - 1; ++k) pin(row[k]);
    if (J + 1 >= n) return;
  }
  row[J] = row[J] * inverse_root(next);
  // The next pivot needs only its own lane's entry, so it does not wait for shared memory.
  const Real<T> reduced = minus_norm(pivot, row[J]);
  if (r > J) pivot = reduced;
  if constexpr (J < N - 2) {
    next = shuffle<N>(reduced, J + 1);
    T* column = shared.column[J % 2] + (lane - r);
    column[r] = row[J];
    __syncwarp(); // Column J is whole, and no lane still reads column J - 1.
#pragma unroll
    for (int first = (J + 1) / kPack<T> * kPack<T>; first < N - 1; first += kPack<T>) {
      const Pack<T> below = pack_at<kPack<T>>(column + first);
#pragma unroll
      for (int k = first; k < first + kPack<T>; ++k) {
        if (k > J && k < N - 1) row[k] = mul_add(-row[J], conj(below.at[k - first]), row[k]);
      }
    }
    factor_columns<J + 1>(row, pivot, next, n, shared);
  }
}

// Each group of N lanes factors a matrix whose row r is `row` of lane r, with `pivot` the real
// part of its diagonal entry. Leaves L below the diagonal and returns the lane's final pivot,
// whose root is the diagonal of L. Columns from `n` on may be skipped.
template <class T, int N>
__forceinline__ Real<T> factor_rows(T (&row)[N], Real<T> pivot, int n, ColumnExchange<T>& shared) {
  factor_columns<0>(row, pivot, shuffle<N>(pivot, 0), n, shared);
  return pivot;
}

// One thread solves L x = b for its own right-hand side. L is in shared memory, with row j at
// row_of(j); only entries below the diagonal are used.
template <class T, int N, class RowOf, class Divisor>
__forceinline__ void substitute(T (&x)[N], RowOf row_of, const Divisor* diagonal) {
#pragma unroll
  for (int first = 0; first < N; first += kPack<T>) {
#pragma unroll
    for (int j = first; j < N; ++j) {
      const Pack<T> l = pack_at<kPack<T>>(row_of(j) + first);
#pragma unroll
      for (int k = first; k < first + kPack<T>; ++k) {
        if (k < j) x[j] = mul_add(-x[k], l.at[k - first], x[j]);
      }
      if (j < first + kPack<T>) x[j] = diagonal[j].divide(x[j]);
    }
  }
}

// The same for a right-hand side in shared memory, and for conj(L) if `conjugate`.
template <int N, class T, class RowOf, class Divisor>
__forceinline__ void substitute_in_place(T* b, RowOf row_of, const Divisor* diagonal,
                                         bool conjugate) {
  T x[N];
  read_row(x, b);
#pragma unroll
  for (int j = 0; j < N; ++j) x[j] = conj_if(x[j], conjugate);
  substitute(x, row_of, diagonal);
#pragma unroll
  for (int j = 0; j < N; ++j) x[j] = conj_if(x[j], conjugate);
  write_row(b, x);
}

// Each group of N lanes solves L x = b, with lane r holding row r of L, b and x.
template <class T, int N>
__forceinline__ T substitute_across_lanes(const T (&row)[N], ScaledDivisor<T> diagonal, T b) {
  const int r = threadIdx.x % N;
#pragma unroll
  for (int j = 0; j < N - 1; ++j) {
    const T x = shuffle<N>(diagonal.divide(b), j);
    if (r > j) b = mul_add(-x, row[j], b);
  }
  return diagonal.divide(b);
}
