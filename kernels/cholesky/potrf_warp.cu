// Cholesky of matrices of order n <= N <= 48: N / ROWS lanes for each, with ROWS rows in each
// lane's registers. A warp never meets the other warps. `a` may be `l`; `info` may be null.
#include "cholesky/small.cuh"

template <class T, int N, int WARPS, int BLOCKS, int ROWS>
__global__ void __launch_bounds__(32 * WARPS, BLOCKS)
    potrf_warp(Batch<const T> a_batch, Batch<T> l_batch, Info info) {
  same(a_batch.rows, a_batch.cols, l_batch.rows, l_batch.cols);
  using Matrices = WarpMatrices<T, N, ROWS>;
  Matrices& matrices = shared_memory<Matrices[WARPS]>()[threadIdx.x / 32];
  const unsigned first = first_of_warp<WARPS, Matrices::kCount>();
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, Matrices::kCount);
  matrices.load(a);
  finish_loads<32>();
  typename Matrices::Factor l;
  matrices.factor(l, a, info);
  matrices.store(l_batch.stack(first, Matrices::kCount), l);
}
