// The last few unknowns of a solve by tiles, which are not worth a strip or a tile of their own.
#pragma once
#include "core/rows.cuh"

constexpr int kLongestTail = 4; // As in cholsolve/launches/trsm.py.

// Solves Y L^T = B^T, or L^H if `conjugate`, for `tail` more columns past the edge of these
// windows, with a thread for each row. `known` has the columns before them, and `spare` is free.
template <int THREADS, class T, int ROWS, int N>
__forceinline__ void solve_tail(const Window<T>& y, const Window<const T>& l,
                                const Window<const T>& b, int tail, Tile<T, ROWS, N>& known,
                                Tile<T, N, N>& spare, bool unit_diagonal, bool conjugate) {
  constexpr int pitch = N + kLongestTail;
  const int first = y.cols;
  int thread = threadIdx.x;
  pin(thread); // Or its addresses take registers throughout the caller's sum.
  const int row = thread;
  T x[kLongestTail] = {};
#pragma unroll
  for (int c = 0; c < kLongestTail; ++c) {
    if (c < tail && row < y.rows) x[c] = b.at(row, first + c);
  }
#pragma unroll 1
  for (unsigned i = thread; i < tail * pitch; i += THREADS) {
    const int r = first + i / pitch, k = i % pitch;
    if (k <= r) spare.data[i] = conj_if(l.at(r, k), conjugate);
  }
  __syncthreads(); // The last rows of L are in `spare`.
  if (row >= y.rows) return;

#pragma unroll
  for (int c = 0; c < kLongestTail; ++c) {
    if (c == tail) break;
    const T* const l_row = spare.data + c * pitch;
    T sum{};
#pragma unroll 1
    for (int k = 0; k < first; k += 8) {
      T solved[8], entries[8];
      read_row(solved, known.row(row) + k);
      read_row(entries, l_row + k);
#pragma unroll
      for (int i = 0; i < 8; ++i) sum = mul_add(solved[i], entries[i], sum);
    }
#pragma unroll
    for (int k = 0; k < c; ++k) sum = mul_add(x[k], l_row[first + k], sum);
    const T pivot = unit_diagonal ? from_real<T>(1) : l_row[first + c];
    y.at(row, first + c) = x[c] = ScaledDivisor<T>::of(pivot).divide(x[c] - sum);
  }
}
