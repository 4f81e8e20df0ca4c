// Makes each matrix exactly Hermitian from its lower triangle, a thread for each entry.
#include "core/entries.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS) mirror(T* data, Layout layout, Batch batch, int n) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(n, n);
  if (matrix >= batch.count || col < row) return;
  const Window<T> a = matrix_of(data, layout, batch, matrix, n, n);
  const T below = conj(a.at(col, row));
  a.at(row, col) = row == col ? from_real<T>(real(below)) : below;
}
