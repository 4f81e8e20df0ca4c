// LU of m x n matrices, n <= m <= ROWS, with a block for each; lu/blocked_lu.cuh says which thread
// owns what. `a` is null if the matrices are in `lu` already.
//
// As a panel of a larger matrix it has `first` rows above it, which the pivots count too. A square
// matrix can go on to write its `info` and a column-major copy `by_columns`, and to solve for `x`,
// while its factors are still in the cache.
#include "core/info.cuh"
#include "core/occupancy.cuh"
#include "lu/block_solve.cuh"
#include "lu/blocked_lu.cuh"

constexpr int kLargestSolve = 256; // The kernels with more rows only ever get panels.

template <class T, int ROWS> struct OneBlock {
  static constexpr int own = 0, slab = ROWS;
  PivotRow<T> row;

  __forceinline__ void sync() { __syncthreads(); }
  __forceinline__ PivotRow<T>& offer() { return row; }
  __forceinline__ const PivotRow<T>& choose(int&) {
    __syncthreads(); // The pivot row is posted.
    return row;
  }
};

// A thread loads a run of one column before it stores any.
template <int WARPS, class T>
__forceinline__ void copy_matrix(const Window<T>& to, const Window<const T>& from) {
  constexpr int run = 16;
#pragma unroll 1
  for (int top = threadIdx.x / 32 * run; top < to.rows; top += WARPS * run) {
#pragma unroll 1
    for (int col = threadIdx.x % 32; col < to.cols; col += 32) {
      const T* source = &from.at(top, col);
      const Column<T> target(to, top, col);
      const auto copy_run = [&](int count) {
        T x[run];
#pragma unroll
        for (int i = 0; i < run; ++i, source += from.row_stride) x[i] = i < count ? *source : T{};
#pragma unroll
        for (int i = 0; i < run; ++i) {
          if (i < count) target[i] = x[i];
        }
      };
      top + run <= to.rows ? copy_run(run) : copy_run(to.rows - top);
    }
  }
}

// The same from a matrix that is stored by columns, which each warp turns in shared memory.
template <int WARPS, class T>
__forceinline__ void copy_turning(const Window<T>& to, const Window<const T>& from,
                                  T (&turned)[32][33]) {
  const int lane = threadIdx.x % 32, across = ceil_div(to.cols, 32);
#pragma unroll 1
  for (int tile = warp_index<WARPS>(); tile < across * ceil_div(to.rows, 32); tile += WARPS) {
    const int top = tile / across * 32, left = tile % across * 32;
    const int height = min(32, to.rows - top), width = min(32, to.cols - left);
    const T* source = &from.at(top + min(lane, height - 1), left);
#pragma unroll 8
    for (int j = 0; j < width; ++j, source += from.col_stride)
      copy_async(&turned[j][lane], source, true);
    commit_copies();
    finish_loads<32>();
    if (lane < width) {
      T* target = to.data + top * to.row_stride + left + lane;
#pragma unroll 8
      for (int i = 0; i < height; ++i, target += to.row_stride) *target = turned[lane][i];
    }
    __syncwarp(); // The tile is free.
  }
}

template <class T, int ROWS, int WARPS> union Shared {
  T turned[WARPS][32][33];
  struct {
    BlockedLU<T, ROWS, WARPS> lu;
    OneBlock<T, ROWS> team;
  } factoring;
  BlockSolve<T, smaller(ROWS, kLargestSolve), WARPS> solver;
};

// Blocks share a multiprocessor if a thread's rows take at most 64 registers. It then gets 128 in
// all, or 168 for the wider types.
template <class T, int LANE_ROWS, int WARPS>
constexpr int kBlocksToFit =
    LANE_ROWS * sizeof(T) > 8 ? 1 : larger(1, (sizeof(T) == 4 ? 16 : 12) / WARPS);

template <class T, int ROWS, int LANE_ROWS, int WARPS = ROWS / (32 * LANE_ROWS)>
__global__ void
__launch_bounds__(32 * WARPS,
                  kBlocksWithRoom<Shared<T, ROWS, WARPS>, kBlocksToFit<T, LANE_ROWS, WARPS>>)
    lu_panel(Batch<const T> a, Batch<T> lu_batch, Batch<int> pivots, int first, Info info,
             Batch<const T> b, Batch<T> x, Batch<T> by_columns) {
  auto& shared = shared_memory<Shared<T, ROWS, WARPS>>();
  const Window<T> lu = lu_batch[blockIdx.x];
  if (a.data) {
    const Window<const T> from = a[blockIdx.x];
    from.column_major() ? copy_turning<WARPS>(lu, from, shared.turned[threadIdx.x / 32])
                        : copy_matrix<WARPS>(lu, from);
    __syncthreads(); // The whole matrix is in `lu`.
  }
  shared.factoring.lu.factor(shared.factoring.team, lu, pivots[blockIdx.x], first);

  if constexpr (ROWS <= kLargestSolve) {
    if (!info && !x.data && !by_columns.data) return;
    __syncthreads(); // The factors are written, and shared memory is free.
    if (by_columns.data) {
      copy_turning<WARPS>(by_columns[blockIdx.x].transposed_if(true),
                          lu.as_const().transposed_if(true), shared.turned[threadIdx.x / 32]);
      __syncthreads(); // Shared memory is free again.
    }
    const int failed = shared.solver.inspect(lu.as_const(), pivots[blockIdx.x].as_const(), first);
    if (info && threadIdx.x == 0) info.report(blockIdx.x, failed);
    if (!x.data) return;
    shared.solver.solve(lu.as_const(), false, false, b, x, blockIdx.x, 0, failed);
  }
}
