// The `info` of each generalized problem, a thread for each: the pivot at which B's factorization
// failed, or else minus the eigensolver's own.
#include "core/grid.cuh"
#include "core/info.cuh"

__global__ void __launch_bounds__(kBlockThreads) merge_info(Batch<const int> pivots, Info info) {
  const unsigned matrix = Entry::of_thread(1, 1).matrix;
  if (matrix >= pivots.count) return;
  const int pivot = pivots[matrix].at(0, 0);
  info.report(matrix, pivot ? pivot : -info[matrix]);
}
