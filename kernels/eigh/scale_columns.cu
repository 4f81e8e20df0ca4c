// V diag(f), a thread for each entry.
#include "core/grid.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    scale_columns(Batch<const T> v, Batch<const Real<T>> f, Batch<T> scaled) {
  const auto [matrix, row, col] = Entry::of_thread(v.rows, v.cols);
  if (matrix < v.count) scaled[matrix].at(row, col) = v[matrix].at(row, col) * f[matrix].at(col, 0);
}
