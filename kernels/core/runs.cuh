// For kernels that write every entry of large matrices. Finding a thread's matrix and place costs
// far more than moving one entry, so each thread takes a run of eight down a column.
#pragma once
#include "core/entries.cuh"

// Sets each entry of `to` to entries_of(matrix)(row, col).
template <int WARPS, class T, class EntriesOf>
__forceinline__ void fill_in_runs(T* to_data, const Layout& layout, const Batch& batch, int rows,
                                  int cols, EntriesOf entries_of) {
  const Entry own = Entry::of_thread<WARPS>(ceil_div(rows, 8), cols);
  if (own.matrix >= batch.count) return;
  const Window<T> to = matrix_of(to_data, layout, batch, own.matrix, rows, cols);
  const auto entry = entries_of(own.matrix);
  const int top = 8 * own.row, col = own.col;
  T values[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = top + i < rows ? entry(top + i, col) : from_real<T>(0);
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (top + i < rows) to.at(top + i, col) = values[i];
  }
}
