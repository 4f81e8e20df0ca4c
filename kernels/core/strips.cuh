// Triangular solution of tiles in shared memory by a whole block, a strip of columns at a time:
// the tile multiply brings the strip up to date, then threads substitute along its rows.
#pragma once
#include "core/multiply.cuh"
#include "core/rows.cuh"

// X[top:bottom, strip] -= X[top:bottom, :strip] L[strip, :strip]^T, or ^H if `conjugate`.
template <Engine ENGINE, int THREADS, class T, int ROWS, int N>
__forceinline__ void update_strip(Tile<T, ROWS, N>& x, Tile<T, N, N>& l, int strip, int top,
                                  int bottom, bool conjugate) {
  using Lines = KMajor<T, N + kPack<T>>;
  if (strip == 0) return;
#pragma unroll 1
  for (int first = (top / 16 + threadIdx.x / 32) * 16; first < bottom; first += THREADS / 2) {
    Accumulator<T, 16, kStrip<T>> sum;
#pragma unroll 1
    for (int k = 0; k < strip; k += kStrip<T>) {
      sum.template multiply<ENGINE>(Lines{x.row(first) + k}, Lines{l.row(strip) + k}, conjugate);
    }
    sum.template for_each_pack<Lines, Lines>([&](int row, int col, auto pack) {
      subtract_pack(x.row(first + row) + strip + col, pack);
    });
  }
  __syncthreads(); // The strip is up to date in every row.
}

// X[top:bottom, strip] *= L[strip, strip]^-T, or ^-H if `conjugate`.
template <int THREADS, class T, int ROWS, int N, class Divisor>
__forceinline__ void solve_strip(Tile<T, ROWS, N>& x, Tile<T, N, N>& l, const Divisor* diagonal,
                                 int strip, int top, int bottom, bool conjugate) {
  static_assert(THREADS >= ROWS, "a thread for each row");
  const T* corner = l.row(strip) + strip;
  const auto row_of = [&](int j) { return corner + j * (N + kPack<T>); };
  const int row = top + threadIdx.x;
  if (row < bottom) {
    substitute_in_place<kStrip<T>>(x.row(row) + strip, row_of, diagonal + strip, conjugate);
  }
  __syncthreads(); // The strip is final.
}

// X[:rows, :cols] *= L^-T, or L^-H if `conjugate`. Ends with a barrier.
template <Engine ENGINE, int THREADS, class T, int ROWS, int N, class Divisor>
__forceinline__ void solve_tile(Tile<T, ROWS, N>& x, Tile<T, N, N>& l, const Divisor* diagonal,
                                int rows, int cols, bool conjugate) {
#pragma unroll 1
  for (int strip = 0; strip < cols; strip += kStrip<T>) {
    update_strip<ENGINE, THREADS>(x, l, strip, 0, rows, conjugate);
    solve_strip<THREADS>(x, l, diagonal, strip, 0, rows, conjugate);
  }
}
