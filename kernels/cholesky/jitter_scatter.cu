// Copies a dense batch of factors to another, at `indices`. A thread for each entry.
#include "cholesky/jitter.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    jitter_scatter(Batch<T> l, const MatrixIndex* indices, const T* dense, unsigned count) {
  const int n = l.rows;
  const auto [turn, row, col] = Entry::of_thread(n, n);
  if (turn >= count) return;
  l.window(indices[turn].flat * n * n).at(row, col) = dense[(1ll * turn * n + row) * n + col];
}
