// Turns n swaps into the row that each row comes from, or with `undo` goes to, a thread for each
// row. A pivot out of range makes every source -1.
#include "core/grid.cuh"

__global__ void __launch_bounds__(kBlockThreads)
    trace_rows(Batch<const int> pivot_batch, Batch<int> sources, int origin, int undo) {
  const int n = sources.rows;
  const auto [matrix, row, col] = Entry::of_thread(n, 1);
  if (matrix >= pivot_batch.count) return;
  const Window<const int> pivots = pivot_batch[matrix];
  int source = row;
  bool valid = true;
#pragma unroll 8
  for (int step = 0; step < n; ++step) {
    const int j = undo ? step : n - 1 - step, other = unsigned(pivots.at(j, 0)) - origin;
    valid &= other >= 0 && other < n;
    source = source == j ? other : source == other ? j : source;
  }
  sources[matrix].at(row, 0) = valid ? source : -1;
}
