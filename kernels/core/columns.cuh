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

// Right-looking elimination of the first `steps` of n columns, with one barrier a step: while the
// other warps apply step j, warp 0 applies it to column j + 1 alone and then prepares that column.
// Ends with a barrier.
template <int WARPS, class Prepare, class Apply, class Behind>
__forceinline__ void eliminate_columns(int steps, int n, Prepare prepare, Apply apply,
                                       Behind behind) {
  const int warp = threadIdx.x / 32;
#pragma unroll 1
  for (int j = -1; j < steps; ++j) {
    if (j >= 0) {
      behind(j);
#pragma unroll 1
      for (int col = j + 1 + warp; col < n; col += warp ? WARPS - 1 : n) apply(j, col);
    }
    if (warp == 0 && j + 1 < steps) {
      __syncwarp(); // Column j + 1 is up to date.
      prepare(j + 1);
    }
    __syncthreads(); // Step j is done, and step j + 1 is prepared.
  }
}
