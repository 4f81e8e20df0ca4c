// Turns n swaps into the row that each row comes from, or with `undo` goes to, a thread for each
// row. A pivot out of range makes every source -1.
#include "core/entries.cuh"

template <int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    trace_rows(const int* pivot_data, Layout pivot_layout, int* source_data, Layout source_layout,
               Batch batch, int n, int undo) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(n, 1);
  if (matrix >= batch.count) return;
  const Window<const int> pivots = matrix_of(pivot_data, pivot_layout, batch, matrix, n, 1);
  int source = row;
  bool valid = true;
#pragma unroll 8
  for (int step = 0; step < n; ++step) {
    const int j = undo ? step : n - 1 - step, other = pivots.at(j, 0);
    valid &= other >= 0 && other < n;
    source = source == j ? other : source == other ? j : source;
  }
  matrix_of(source_data, source_layout, batch, matrix, n, 1).at(row, 0) = valid ? source : -1;
}
