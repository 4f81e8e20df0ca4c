// Copies the lower triangles of the `count` matrices at `indices`, plus their jitter, to a dense
// batch. A thread for each entry.
#include "cholesky/jitter.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    jitter_gather(Batch<const T> a, const MatrixIndex* indices, const Real<T>* jitter, T* dense,
                  unsigned count) {
  const int n = a.rows;
  const auto [turn, row, col] = Entry::of_thread(n, n);
  if (turn >= count) return;
  const MatrixIndex index = indices[turn];
  T entry = from_real<T>(0);
  if (col <= row) entry = a.window(index.offset).at(row, col);
  if (col == row) entry = from_real<T>(real(entry) + jitter[index.flat]);
  dense[(1ll * turn * n + row) * n + col] = entry;
}
