// Sets each matrix to the identity, a thread for each entry.
#include "core/entries.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS) identity(T* data, Layout layout, Batch batch, int n) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(n, n);
  if (matrix >= batch.count) return;
  matrix_of(data, layout, batch, matrix, n, n).at(row, col) = from_real<T>(row == col);
}
