// Cholesky of matrices of order n <= N <= 32: N lanes for each, with a row in each lane's
// registers. A warp never meets the other warps. `a` may be `l`; `info` may be null.
#include "cholesky/small.cuh"

template <class T, int N, int WARPS, int BLOCKS>
__global__ void __launch_bounds__(32 * WARPS, BLOCKS)
    potrf_warp(Batch<const T> a_batch, Batch<T> l_batch, int* info) {
  same(a_batch.rows, a_batch.cols, l_batch.rows, l_batch.cols);
  using Matrices = WarpMatrices<T, N>;
  Matrices& matrices = shared_memory<Matrices[WARPS]>()[threadIdx.x / 32];
  const unsigned first = first_of_warp<WARPS, Matrices::kCount>();
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, Matrices::kCount);
  const Stack<T> l = l_batch.stack(first, Matrices::kCount);
  const bool swap = l.column_major();
  matrices.load(a);
  finish_loads<32>();
  matrices.factor(a, swap, info);
  store_rows<32>(l.transposed_if(swap), matrices.rows(), Triangle::lower().transposed_if(swap),
                 threadIdx.x % 32);
}
