// LU with partial pivoting of order N <= 8, in one thread's registers.
#pragma once
#include "core/tile.cuh"
#include "lu/pivoting.cuh"

// A warp's 32 matrices of up to SIZE entries in shared memory, each dense and row-major. They are
// an odd distance apart, so that the lanes can read one entry each without bank conflicts.
template <class T, int SIZE> struct ThreadMatrices {
  T data[32 * (SIZE | 1)];

  __forceinline__ T* at(int matrix, int size) { return data + matrix * (size | 1); }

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
    // Finding each address would cost more than the factorization.
    if (dense && size == SIZE && stack.count() == 32) {
      static_assert(SIZE % 2 || !(SIZE & SIZE - 1), "or the padding is not a sum of two terms");
      const auto place = [](unsigned i) { return SIZE % 2 ? i : i + i / SIZE; };
      U* const first = stack.address(0, 0, 0) + lane;
#pragma unroll(SIZE > 32 ? 16 : SIZE)
      for (int i = 0; i < 32 * SIZE; i += 32) visit(data + place(lane) + place(i), first + i);
    } else if (dense) {
      const Divider matrix_at(size);
      const int entries = stack.count() * size;
      U* const first = stack.address(0, 0, 0);
      const auto move = [&](auto padding_before) {
#pragma unroll 4
        for (int i = lane; i < 32 * ceil_div(stack.limit * size, 32); i += 32) {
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
  T m[N][N] = {};
  // Four bits for each row: the row that it was swapped with, and the row of A that it came from.
  unsigned pivots = 0, sources = 0x76543210;

  static __forceinline__ int nibble(unsigned packed, int row) { return packed >> 4 * row & 15; }

  __forceinline__ ThreadLU(const T* a, int n, bool by_columns) {
    pair_with_dense(n, by_columns, [&](T& entry, int at) { entry = a[at]; });
  }
  __forceinline__ void store(T* a, int n, bool by_columns) {
    pair_with_dense(n, by_columns, [&](T entry, int at) { a[at] = entry; });
  }

  // In place of `factor`, if the entries are factors already. Returns whether all swaps are in
  // range.
  __forceinline__ bool adopt(const int* swaps, int origin, int n, bool conjugate) {
    for_each_entry(N, [&](int i, int j) { m[i][j] = conj_if(m[i][j], conjugate); });
    bool in_range = true;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const unsigned partner = i < n ? unsigned(swaps[i]) - origin : i;
      in_range &= i >= n || partner < n;
      swap_sources(i, partner < n ? partner : i);
    }
    return in_range;
  }

  // 1-based, or 0 for none.
  __forceinline__ int first_zero_pivot(int n) const {
    int found = 0;
#pragma unroll
    for (int i = N - 1; i >= 0; --i) {
      if (i < n && is_zero(m[i][i])) found = i + 1;
    }
    return found;
  }

  template <int J = 0> __forceinline__ void factor(int n) {
    Candidate<Real<T>> pivot;
#pragma unroll
    for (int i = J; i < N; ++i) {
      if (i == J || i < n) pivot.consider(pivot.size_of(m[i][J]), i);
    }
    pivots |= pivot.row << 4 * J;
    if constexpr (J + 1 < N) {
      if (J + 1 >= n) return;
      swap_sources(J, pivot.row);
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
      factor<J + 1>(n);
    }
  }

private:
  template <class Visit> static __forceinline__ void for_each_entry(int n, Visit visit) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
#pragma unroll
      for (int j = 0; j < N; ++j) {
        if (i < n && j < n) visit(i, j);
      }
    }
  }

  template <class Visit> __forceinline__ void pair_with_dense(int n, bool by_columns, Visit visit) {
    by_columns ? for_each_entry(n, [&](int i, int j) { visit(m[j][i], i * n + j); })
               : for_each_entry(n, [&](int i, int j) { visit(m[i][j], i * n + j); });
  }

  __forceinline__ void swap_sources(int row, int other) {
    const unsigned change = nibble(sources, row) ^ nibble(sources, other);
    sources ^= change << 4 * row ^ change << 4 * other;
  }
};
