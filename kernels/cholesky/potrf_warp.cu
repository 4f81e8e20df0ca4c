// Cholesky of matrices of order n <= N <= 32: N lanes for each, with a row in each lane's
// registers. A warp never meets the other warps. `a` may be `l`; `info` may be null.
#include "cholesky/small.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    potrf_warp(const T* a_data, Layout a_layout, T* l_data, Layout l_layout, int* info, Batch batch,
               int n) {
  using Matrices = WarpMatrices<T, Shape::kRows>;
  Matrices& matrices = shared_memory<Matrices[Shape::kWarps]>()[threadIdx.x / 32];
  const unsigned first = (blockIdx.x * Shape::kWarps + threadIdx.x / 32) * Matrices::kCount;
  if (first >= batch.count) return;

  const Stack<const T> a = stack_of(a_data, a_layout, batch, first, Matrices::kCount, n);
  const Stack<T> l = stack_of(l_data, l_layout, batch, first, Matrices::kCount, n);
  const bool swap = l.column_major();
  matrices.load(a);
  finish_loads<32>();
  matrices.factor(a, swap, info);
  store_rows<32>(l.transposed_if(swap), matrices.rows(), Triangle::lower().transposed_if(swap),
                 threadIdx.x % 32);
}
