// Which task a thread or a warp has. Each of these also tells the launcher how to size the grid.
#pragma once
#include "core/ptx.cuh"
#include "core/view.cuh"

// The block of a kernel that has no row in the tuning table.
constexpr int kBlockThreads = 256;

template <int THREADS = kBlockThreads> __forceinline__ unsigned task_of_thread() {
  declare_tasks<THREADS>();
  return blockIdx.x * THREADS + threadIdx.x;
}

// This warp's place in its block. The shuffle shows the assembler that all lanes agree. Otherwise
// it adds a copy of the code for a warp that has split, and uses no uniform registers.
template <int WARPS> __forceinline__ unsigned warp_index() {
  return WARPS == 1 ? 0 : shuffle<32>(threadIdx.x / 32, 0);
}

// The first of this warp's COUNT matrices.
template <int WARPS, int COUNT> __forceinline__ unsigned first_of_warp() {
  declare_tasks<WARPS * COUNT>();
  return (blockIdx.x * WARPS + warp_index<WARPS>()) * COUNT;
}

// For kernels with a thread for each entry, or for the first of each RUN down a column.
struct Entry {
  unsigned matrix, row, col;

  template <int RUN = 1> static __forceinline__ Entry of_thread(int rows, int cols) {
    declare_tasks<kBlockThreads, RUN>();
    const unsigned long long entry = 1ull * blockIdx.x * kBlockThreads + threadIdx.x;
    const unsigned long long line = entry / cols, runs = ceil_div(rows, RUN);
    return {unsigned(line / runs), unsigned(line % runs) * RUN, unsigned(entry % cols)};
  }
};

// Sets each entry of `batch` to entries_of(matrix)(row, col). Finding a thread's matrix and place
// costs far more than moving one entry, so each thread takes a run of them.
template <class T, class EntriesOf>
__forceinline__ void fill_in_runs(const Batch<T>& batch, EntriesOf entries_of) {
  constexpr int run = 8;
  const Entry own = Entry::of_thread<run>(batch.rows, batch.cols);
  if (own.matrix >= batch.count) return;
  const Window<T> to = batch[own.matrix];
  const auto entry = entries_of(own.matrix);
  const int top = own.row, col = own.col;
  T values[run];
#pragma unroll
  for (int i = 0; i < run; ++i) values[i] = top + i < to.rows ? entry(top + i, col) : T{};
#pragma unroll
  for (int i = 0; i < run; ++i) {
    if (top + i < to.rows) to.at(top + i, col) = values[i];
  }
}
