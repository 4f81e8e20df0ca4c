// A matrix of any shape in shared memory, by columns, for kernels whose warps take a column each.
#pragma once
#include "core/team.cuh"
#include "core/tile.cuh"

// The pitch is odd, so that neither a row nor a column has bank conflicts.
template <class T> struct Columns {
  T* data;
  int pitch;

  __forceinline__ T* operator[](int col) const { return data + col * pitch; }
  __forceinline__ Columns from(int col) const { return {(*this)[col], pitch}; }

  // Starts the copy, as one group.
  template <int THREADS, class U> __forceinline__ void load(const Window<U>& from) const {
    walk<THREADS>(from, [&](int row, int col) {
      copy_async<T>(&(*this)[col][row], &from.at(row, col), true);
    });
    commit_copies();
  }

  // Entries outside `triangle` are written as zeros.
  template <int THREADS> __forceinline__ void store(const Window<T>& to, Triangle triangle) const {
    walk<THREADS>(to, [&](int row, int col) {
      to.at(row, col) = triangle.has(row, col) ? (*this)[col][row] : from_real<T>(0);
    });
  }

private:
  // Deals the entries to the threads in the order of their addresses.
  template <int THREADS, class U, class Visit>
  static __forceinline__ void walk(const Window<U>& window, Visit visit) {
    const bool down = window.column_major();
    const int minors = down ? window.rows : window.cols;
    const Divider line_of(minors);
#pragma unroll 2
    for (int i = threadIdx.x; i < window.rows * window.cols; i += THREADS) {
      const int major = line_of(i), minor = i - major * minors;
      visit(down ? minor : major, down ? major : minor);
    }
  }
};
