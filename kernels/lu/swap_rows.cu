// Makes the `width` <= 32 row swaps of the panel at column `first` in all the other columns.
//
// Made one after another, each would wait for memory. So a block first works out where each of
// the 64 rows that can change comes from, and then moves them all at once in 128 columns. A
// warp has eight of the rows, and a lane a column.
#include "core/grid.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    swap_rows(Batch<T> a_batch, Batch<const int> pivot_batch, int first, int width) {
  const int n = a_batch.cols;
  constexpr int moves = 64 / (kBlockThreads / 32), span = 128;
  declare_tasks<1, 1, span>();
  struct Shared {
    int from[64], to[64];
  };
  Shared& shared = shared_memory<Shared>();
  const unsigned groups = ceil_div(n - width, span), matrix = blockIdx.x / groups;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;

  // Warp 0 traces the panel's own rows back through the swaps, and warp 1 the rows below it.
  if (warp < 2) {
    const Window<const int> pivots = pivot_batch[matrix];
    const int pivot = lane < width ? pivots.at(first + lane, 0) : 0;
    const int to = warp ? pivot : first + lane;
    bool wanted = lane < width && (warp == 0 || to >= first + width);
    int from = to;
    for (int j = width - 1; j >= 0; --j) {
      const int other = shuffle<32>(pivot, j);
      if (warp && j > lane && other == to) wanted = false; // Lane j has this row.
      from = from == first + j ? other : from == other ? first + j : from;
    }
    shared.to[threadIdx.x] = to;
    shared.from[threadIdx.x] = wanted && from != to ? from : -1;
  }
  __syncthreads(); // The moves are listed.

  const Window<T> a = a_batch[matrix];
#pragma unroll 1
  for (int part = 0; part < span / 32; ++part) {
    const int other = blockIdx.x % groups * span + part * 32 + lane;
    const int col = other < first ? other : other + width;
    T values[moves];
#pragma unroll
    for (int i = 0; i < moves; ++i) {
      const int from = shared.from[warp * moves + i];
      values[i] = from >= 0 && col < n ? a.at(from, col) : from_real<T>(0);
    }
    __syncthreads(); // Every row has been read before any is written.
#pragma unroll
    for (int i = 0; i < moves; ++i) {
      const int move = warp * moves + i;
      if (shared.from[move] >= 0 && col < n) a.at(shared.to[move], col) = values[i];
    }
  }
}
