// Makes the `width` <= 32 row swaps of the panel at column `first` in all the other columns.
//
// Made one after another, each would wait for memory. So a block first works out where each of
// the 64 rows that can change comes from, and then moves them all at once in 128 columns.
#include "core/ptx.cuh"
#include "core/view.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    swap_rows(T* a_data, Layout a_layout, const int* pivot_data, Layout pivot_layout, Batch batch,
              int n, int first, int width) {
  constexpr int moves = 64 / WARPS;
  struct Shared {
    int from[64], to[64];
  };
  Shared& shared = shared_memory<Shared>();
  const unsigned groups = ceil_div(n - width, 128), matrix = blockIdx.x / groups;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;

  // Warp 0 traces the panel's own rows back through the swaps, and warp 1 the rows below it.
  if (warp < 2) {
    const Window<const int> pivots = matrix_of(pivot_data, pivot_layout, batch, matrix, n, 1);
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

  const Window<T> a = matrix_of(a_data, a_layout, batch, matrix, n, n);
#pragma unroll 1
  for (int part = 0; part < 4; ++part) {
    const int other = blockIdx.x % groups * 128 + part * 32 + lane;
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
