// Cholesky of matrices of order n <= N, a block for each, with the whole matrix in shared memory.
// `a` may be `l`; `info` may be null.
#include "cholesky/factor.cuh"
#include "core/info.cuh"

template <class T, int N> struct Shared {
  Tile<T, N, N> matrix;
  FactorScratch<T, N> scratch;
};

template <class T, int N, int WARPS, Engine ENGINE>
__global__ void __launch_bounds__(32 * WARPS, kFactorBlocks<Shared<T, N>, WARPS>)
    potrf_block(Batch<const T> a, Batch<T> l, Info info) {
  const int n = same(a.rows, a.cols, l.rows, l.cols);
  constexpr int threads = 32 * WARPS;
  auto& shared = shared_memory<Shared<T, N>>();

  load_tile<threads>(shared.matrix, a[blockIdx.x], Triangle::lower());
  finish_loads<threads>();
  factor_tile<ENGINE, threads>(shared.matrix, n, shared.scratch);
  store_tile<threads>(l[blockIdx.x], shared.matrix, Triangle::lower());
  if (info && threadIdx.x == 0) info.report(blockIdx.x, shared.scratch.first_bad_pivot(n));
}
