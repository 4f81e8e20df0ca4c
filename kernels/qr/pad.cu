// Copies matrices into the corners of larger ones, and zeroes the rest. A thread for each run of
// entries down a column.
#include "core/grid.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads) pad(Batch<const T> from_batch, Batch<T> to) {
  fill_in_runs(to, [&](unsigned matrix) {
    const Window<const T> from = from_batch[matrix];
    return [=](int row, int col) {
      return row < from.rows && col < from.cols ? from.at(row, col) : from_real<T>(0);
    };
  });
}
