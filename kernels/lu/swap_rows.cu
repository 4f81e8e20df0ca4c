// Makes the row swaps from `first` up to `end` in all columns but the `skipped` from `gap` on.
// Rows are contiguous, and the swaps are whole panels unless they reach the last row.
//
// A block takes 128 columns, and a thread one. Each warp works out the moves of one panel.
#include "core/grid.cuh"
#include "lu/row_moves.cuh"

constexpr int kWarps = 4, kSpan = 32 * kWarps;

template <class T>
__global__ void __launch_bounds__(kSpan, 1)
    swap_rows(Batch<T> a, Batch<const int> pivots, int origin, int first, int end, int gap,
              int skipped) {
  declare_tasks<1, 1, kSpan>();
  RowMoves* const moves = shared_memory<RowMoves[kWarps]>();
  const unsigned groups = ceil_div(a.cols - skipped, kSpan), matrix = blockIdx.x / groups;
  const int lane = threadIdx.x % 32, warp = warp_index<kWarps>();
  const int other = blockIdx.x % groups * kSpan + threadIdx.x;
  const int col = other < gap ? other : other + skipped;

#pragma unroll 1
  for (int start = first; start < end; start += kWarps * kPanel) {
    if (const int top = start + warp * kPanel; top < end) {
      const int pivot = top + lane < end ? pivots[matrix].at(top + lane, 0) - origin - top : lane;
      const auto after_swap = [&](int j, int row) {
        const int partner = shuffle<32>(pivot, j);
        return row == j ? partner : row == partner ? j : row;
      };
      int source = lane, place = lane;
#pragma unroll
      for (int j = 0; j < kPanel; ++j) {
        place = after_swap(j, place), source = after_swap(kPanel - 1 - j, source);
      }
      moves[warp].sources[lane] = source, moves[warp].places[lane] = place;
    }
    __syncthreads(); // The moves are listed.
#pragma unroll 1
    for (int panel = 0; panel < kWarps && start + panel * kPanel < end && col < a.cols; ++panel) {
      const Column<T> column(a[matrix], start + panel * kPanel, col);
      moves[panel].apply(column, false, [](int, auto&) {});
    }
    __syncthreads(); // The lists are free again.
  }
}
