// LU with partial pivoting of order N <= 8, in one thread's registers.
#pragma once
#include "core/tile.cuh"
#include "lu/pivoting.cuh"

// A warp's 32 matrices of up to SIZE entries in shared memory, each dense and row-major. They are
// an odd distance apart, so that the lanes can read one entry each without bank conflicts.
template <class T, int SIZE> struct ThreadMatrices {
  T data[32 * (SIZE | 1)];

  __forceinline__ T* own(int size) { return data + threadIdx.x % 32 * (size | 1); }

  __forceinline__ void load(const Stack<const T>& from) {
    walk(from, [](T* here, const T* there) { copy_async(here, there, true); });
    commit_copies();
  }
  __forceinline__ void store(const Stack<T>& to) {
    walk(to, [](T* here, T* there) { *there = *here; });
  }

private:
  template <class U, class Visit> __forceinline__ void walk(const Stack<U>& stack, Visit visit) {
    const int size = stack.rows * stack.cols, lane = threadIdx.x % 32;
    const bool dense = (stack.cols == 1 || stack.col_stride == 1) &&
                       stack.row_stride == stack.cols && stack.batch.strides[0] == size &&
                       stack.batch.extents[0] == stack.batch.count;
    if (dense) { // Finding each address would cost more than the factorization.
      const Divider matrix_at(size);
      const int entries = stack.count() * size;
      U* const first = stack.address(0, 0, 0);
      const auto move = [&](auto padding_before) {
#pragma unroll 4
        for (int i = lane; i < 32 * size; i += 32) {
          if (i < entries) visit(data + i + padding_before(i), first + i);
        }
      };
      size % 2 ? move([](int) { return 0; }) : move(matrix_at);
    } else {
      walk_pieces<32, 1>(stack, lane, [&](auto, int matrix, int row, int col) {
        visit(data + matrix * (size | 1) + row * stack.cols + col, stack.address(matrix, row, col));
      });
    }
  }
};

// Entries outside the leading n x n are never used. Every loop has constant bounds, since newer
// compilers leave the others rolled and put the matrix in local memory.
template <class T, int N> struct ThreadLU {
  T m[N][N];
  // Four bits for each row: the row that it was swapped with, and the row of A that it came from.
  unsigned pivots = 0, sources = 0x76543210;

  static __forceinline__ int nibble(unsigned packed, int row) { return packed >> 4 * row & 15; }

  __forceinline__ ThreadLU(const T* a, int n) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
#pragma unroll
      for (int j = 0; j < N; ++j) m[i][j] = i < n && j < n ? a[i * n + j] : from_real<T>(0);
    }
    eliminate<0>(n);
  }

private:
  template <int J> __forceinline__ void eliminate(int n) {
    Candidate<Real<T>> pivot;
#pragma unroll
    for (int i = J; i < N; ++i) {
      if (i == J || i < n) pivot.consider(pivot.size_of(m[i][J]), i);
    }
    pivots |= pivot.row << 4 * J;
    if constexpr (J + 1 < N) {
      if (J + 1 >= n) return;
      const unsigned change = nibble(sources, J) ^ nibble(sources, pivot.row);
      sources ^= change << 4 * J ^ change << 4 * pivot.row;
#pragma unroll
      for (int i = J + 1; i < N; ++i) {
#pragma unroll
        for (int k = 0; k < N; ++k) {
          const T top = m[J][k], other = m[i][k];
          m[J][k] = i == pivot.row ? other : top;
          m[i][k] = i == pivot.row ? top : other;
        }
      }
#pragma unroll
      for (int i = J + 1; i < N; ++i) {
        if (i >= n) continue;
        m[i][J] = multiplier(m[i][J], m[J][J]);
#pragma unroll
        for (int k = J + 1; k < N; ++k) m[i][k] = eliminated(m[i][k], m[i][J], m[J][k]);
      }
      eliminate<J + 1>(n);
    }
  }
};
