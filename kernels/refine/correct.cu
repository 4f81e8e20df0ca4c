// X += dX for the matrices that are pending, or at the `first` step X = dX for all. A thread for
// each entry.
#include "refine/precision.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    correct(Batch<T> x_batch, Batch<const Single<T>> dx, const int* iterations, int first) {
  const auto [matrix, row, col] = Entry::of_thread(dx.rows, dx.cols);
  if (matrix >= dx.count || (!first && iterations[matrix] != kPending)) return;
  T& x = x_batch[matrix].at(row, col);
  const T step = widened(dx[matrix].at(row, col));
  x = first ? step : x + step;
}
