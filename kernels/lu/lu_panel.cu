// LU of m x n matrices, n <= m <= ROWS, with a block for each; lu/blocked_lu.cuh says which thread
// owns what. `a` is null if the matrices are in `lu` already.
//
// As a panel of a larger matrix it has `first` rows above it, which the pivots count too. A square
// matrix can go on to write its `info` and to solve for `x`, while its factors are still in the
// cache.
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

template <class T, int ROWS, int WARPS> union Shared {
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
             Batch<const T> b, Batch<T> x) {
  auto& shared = shared_memory<Shared<T, ROWS, WARPS>>();
  const Window<T> lu = lu_batch[blockIdx.x];
  if (a.data) {
    copy_matrix<WARPS>(lu, a[blockIdx.x]);
    __syncthreads(); // The whole matrix is in `lu`.
  }
  shared.factoring.lu.factor(shared.factoring.team, lu, pivots[blockIdx.x], first);

  if constexpr (ROWS <= kLargestSolve) {
    if (!info && !x.data) return;
    __syncthreads(); // The factors are written, and shared memory is free.
    const int failed = shared.solver.inspect(lu.as_const(), pivots[blockIdx.x].as_const());
    if (info && threadIdx.x == 0) info.report(blockIdx.x, failed);
    if (!x.data) return;
    shared.solver.solve(lu.as_const(), false, false, b[blockIdx.x], 0, x[blockIdx.x], failed);
  }
}
