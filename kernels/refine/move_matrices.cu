// Copies the matrices that start `offsets` elements after `spread` into the batch `packed`, or with
// `scatter` the other way. A thread for each entry.
#include "core/grid.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    move_matrices(Batch<T> spread, Batch<T> packed, const long long* offsets, int scatter) {
  const auto [matrix, row, col] = Entry::of_thread(packed.rows, packed.cols);
  if (matrix >= packed.count) return;
  T &far = spread.window(offsets[matrix]).at(row, col), &near = packed[matrix].at(row, col);
  (scatter ? far : near) = scatter ? near : far;
}
