// Solves with LU factors of order n <= N, by a block for each few columns of each matrix;
// lu/block_solve.cuh says which thread owns what. A null `b` is the identity.
#include "lu/block_solve.cuh"

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    getrs_block(Batch<const T> lu_batch, Batch<const T> b, Batch<T> x, Batch<const int> pivots,
                int origin, int transposed) {
  using Solver = BlockSolve<T, N, WARPS>;
  constexpr int width = Solver::kColumns;
  declare_tasks<1, 1, width>();
  Solver& solver = shared_memory<Solver>();
  const unsigned groups = ceil_div(x.cols, width), matrix = blockIdx.x / groups;
  const int left = blockIdx.x % groups * width;

  const Window<const T> lu = lu_batch[matrix];
  const bool failed = solver.inspect(lu, pivots[matrix], origin);
  solver.solve(lu, transposed, lu_batch.conj, b, x, matrix, left, failed);
}
