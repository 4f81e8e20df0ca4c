// Makes each matrix exactly Hermitian from its lower triangle, a thread for each entry.
#include "core/grid.cuh"

template <class T> __global__ void __launch_bounds__(kBlockThreads) mirror(Batch<T> batch) {
  const auto [matrix, row, col] = Entry::of_thread(batch.rows, batch.rows);
  if (matrix >= batch.count || col < row) return;
  const Window<T> a = batch[matrix];
  const T below = conj(a.at(col, row));
  a.at(row, col) = row == col ? from_real<T>(real(below)) : below;
}
