// The `info` of each generalized problem, a thread for each: the pivot at which B's factorization
// failed, or else minus the eigensolver's own.
#include "core/grid.cuh"

__global__ void __launch_bounds__(kBlockThreads) merge_info(Batch<const int> pivots, int* info) {
  const unsigned matrix = Entry::of_thread(1, 1).matrix;
  if (matrix >= pivots.count) return;
  const int pivot = pivots[matrix].at(0, 0);
  info[matrix] = pivot ? pivot : -info[matrix];
}
