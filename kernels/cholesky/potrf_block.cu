// Cholesky of matrices of order n <= N, a block for each, with the whole matrix in shared memory.
// `a` may be `l`; `info` may be null.
#include "core/strips.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    potrf_block(const T* a_data, Layout a_layout, T* l_data, Layout l_layout, int* info,
                Batch batch, int n) {
  constexpr int N = Shape::kRows;
  constexpr int threads = Shape::kThreads;
  struct Shared {
    Tile<T, N, N> matrix;
    FactorScratch<T, N> scratch;
  };
  Shared& shared = shared_memory<Shared>();

  const Window<const T> a = matrix_of(a_data, a_layout, batch, blockIdx.x, n, n);
  load_tile<threads>(shared.matrix, a, Triangle::lower());
  finish_loads<threads>();
  const int failed = factor_tile<Shape::kEngine, threads>(shared.matrix, n, shared.scratch);
  if (info && threadIdx.x == 0) info[blockIdx.x] = failed;
  const Window<T> l = matrix_of(l_data, l_layout, batch, blockIdx.x, n, n);
  store_tile<threads>(l, shared.matrix, Triangle::lower());
}
