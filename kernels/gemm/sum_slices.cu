// D = C plus the sum of `slices` matrices that lie one under another, a thread for each entry.
#include "core/grid.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    sum_slices(Batch<const T> part_batch, Batch<const T> c, Batch<T> d, int slices) {
  const int m = d.rows, n = d.cols;
  const auto [matrix, row, col] = Entry::of_thread(m, n);
  if (matrix >= part_batch.count) return;
  const Window<const T> parts = part_batch[matrix];
  T total = from_real<T>(0);
#pragma unroll 1
  for (int first = 0; first < slices; first += 16) { // One running sum would lose accuracy.
    T sum = from_real<T>(0);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (first + i < slices) sum = sum + parts.at((first + i) * m + row, col);
    }
    total = total + sum;
  }
  d[matrix].at(row, col) = total + c[matrix].at(row, col);
}
