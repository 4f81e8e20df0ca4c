// Sets each matrix to ones on its diagonal and zeros elsewhere, a thread for each entry.
#include "core/grid.cuh"

template <class T> __global__ void __launch_bounds__(kBlockThreads) identity(Batch<T> a) {
  const auto [matrix, row, col] = Entry::of_thread(a.rows, a.cols);
  if (matrix >= a.count) return;
  a[matrix].at(row, col) = from_real<T>(row == col);
}
