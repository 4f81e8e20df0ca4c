// Sets each m x n matrix to ones on its diagonal and zeros elsewhere, a thread for each entry.
#include "core/entries.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    identity(T* data, Layout layout, Batch batch, int m, int n) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(m, n);
  if (matrix >= batch.count) return;
  matrix_of(data, layout, batch, matrix, m, n).at(row, col) = from_real<T>(row == col);
}
