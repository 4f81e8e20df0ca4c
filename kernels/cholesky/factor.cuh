// Cholesky of order N <= 32 in a warp's registers, and of a tile in shared memory by a whole block.
#pragma once
#include "core/strips.cuh"

template <class R> __forceinline__ void pin(Complex<R>& x) { pin(x.re), pin(x.im); }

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

template <class T, int N> struct FactorScratch {
  ColumnExchange<T> exchange;
  alignas(16) RootDivisor<T> diagonal[N];
};

// Overwrites the lower triangle of a[:n, :n] with its Cholesky factor, and the upper one with
// junk. Ends with a barrier. Thread 0 gets the 1-based index of the first bad pivot, or 0.
template <Engine ENGINE, int THREADS, class T, int N>
__forceinline__ int factor_tile(Tile<T, N, N>& a, int n, FactorScratch<T, N>& scratch) {
  constexpr int width = kStrip<T>;
  int info = 0;
#pragma unroll 1
  for (int strip = 0; strip < n; strip += width) {
    update_strip<ENGINE, THREADS>(a, a, strip, strip, n, true);
    if (threadIdx.x < 32) {
      // Lanes past the strip's width repeat the work of the first ones.
      const int r = threadIdx.x % width;
      T* home = a.row(strip + r) + strip;
      T row[width];
      read_row(row, home);
      const Real<T> pivot = factor_rows(row, real(home[r]), n - strip, scratch.exchange);
      const Real<T> inverse = inverse_root(pivot);
      if (threadIdx.x < width) {
        write_row(home, row);
        home[r] = from_real<T>(root_from_inverse(pivot, inverse));
        scratch.diagonal[strip + r] = {inverse};
      }
      const unsigned failed = __ballot_sync(kWholeWarp, strip + r < n && isnan(inverse));
      if (info == 0 && failed) info = strip + __ffs(failed);
    }
    __syncthreads(); // The strip's diagonal block is final.
    if (strip + width < n) {
      solve_strip<THREADS>(a, a, scratch.diagonal, strip, strip + width, n, true);
    }
  }
  return info;
}
