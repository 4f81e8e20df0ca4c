// Loads and factors a warp's share of a batch of small matrices, for the kernels that go on to
// store the factors or to solve with them. Matrices are staged in their own memory order, and
// transposed where they need it on the way to registers.
#pragma once
#include "cholesky/factor.cuh"

// Starts the copy, with `staged` zeroed first if the copy will not fill it.
template <class T, class Staged, class RowOf>
__forceinline__ void load_lower(Staged& staged, RowOf row_of, const Stack<const T>& a,
                                bool ragged) {
  const bool swap = a.column_major();
  clear_if<32>(ragged, staged);
  load_rows<32>(row_of, a.transposed_if(swap), Triangle::lower().transposed_if(swap),
                threadIdx.x % 32);
}

// One thread factors the row-major N x N matrix at `staged`, or its transpose if `swapped`. L ends
// up in both triangles of `m`. Returns the 1-based index of the first bad pivot below n, or 0.
template <int N, class T>
__forceinline__ int factor_in_thread(T (&m)[N * N], Real<T> (&inverse)[N], const T* staged,
                                     bool swapped, int n) {
  read_row(m, staged);
#pragma unroll
  for (int i = 0; i < N; ++i) {
#pragma unroll
    for (int j = 0; j < i; ++j) {
      // Choosing between values, not between places, keeps the matrix in registers.
      const T below = m[i * N + j], above = m[j * N + i];
      m[i * N + j] = swapped ? above : below;
    }
  }
  int failed = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    Real<T> pivot = real(m[j * N + j]);
#pragma unroll
    for (int k = 0; k < j; ++k) pivot = minus_norm(pivot, m[j * N + k]);
    inverse[j] = inverse_root(pivot);
    if (failed == 0 && j < n && isnan(inverse[j])) failed = j + 1;
    m[j * N + j] = from_real<T>(root_from_inverse(pivot, inverse[j]));
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i <= j) continue; // With a bound that varies, newer compilers leave this loop rolled.
      T entry = m[i * N + j];
#pragma unroll
      for (int k = 0; k < j; ++k) entry = mul_add(-m[i * N + k], conj(m[j * N + k]), entry);
      m[i * N + j] = m[j * N + i] = entry * inverse[j];
    }
  }
  return failed;
}

// A warp's 32 / N matrices in shared memory, with N lanes for each.
template <class T, int N> struct WarpMatrices {
  static constexpr int kCount = 32 / N;
  // Matrices narrower than the banks are staggered, so that their columns can be read together.
  static constexpr int kSpacing = N < kStrip<T> ? N + 8 : N;
  Tile<T, kCount * kSpacing, N> staged;
  ColumnExchange<T> exchange;

  __forceinline__ auto rows() {
    return [this](int matrix, int row) { return staged.row(matrix * kSpacing + row); };
  }

  __forceinline__ void load(const Stack<const T>& a) {
    load_lower(staged, rows(), a, a.rows < N || a.count() < kCount);
  }

  // Overwrites each matrix with L, or with L^T if `swap_out`, and writes its `info` unless that is
  // null. Returns the inverse of this lane's diagonal entry. Ends with a warp barrier.
  __forceinline__ Real<T> factor(const Stack<const T>& a, bool swap_out, int* info) {
    const int lane = threadIdx.x % 32, matrix = lane / N, r = lane % N;
    T *const home = rows()(matrix, r), *const column = rows()(matrix, 0) + r;
    T row[N];
    if (a.column_major()) {
#pragma unroll
      for (int j = 0; j < N; ++j) row[j] = column[staged.offset(j)];
    } else {
      read_row(row, home);
    }
    // The barriers in here also come between the reads above and the writes below.
    const Real<T> pivot = factor_rows(row, real(home[r]), a.rows, exchange);
    if (swap_out) {
#pragma unroll
      for (int j = 0; j < N; ++j) column[staged.offset(j)] = row[j];
    } else {
      write_row(home, row);
    }
    const Real<T> inverse = inverse_root(pivot);
    home[r] = from_real<T>(root_from_inverse(pivot, inverse));

    const unsigned failed = __ballot_sync(kWholeWarp, r < a.rows && isnan(inverse));
    if (info && r == 0 && matrix < a.count()) {
      info[a.first + matrix] = __ffs(failed >> lane & kWholeWarp >> (32 - N));
    }
    __syncwarp(); // Every factor is in shared memory.
    return inverse;
  }
};
