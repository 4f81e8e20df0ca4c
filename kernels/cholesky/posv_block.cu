// Solves A X = B for positive definite A of order n <= N and up to RHS columns, a block for each
// matrix. The factor never leaves shared memory, and the warps then share out the columns.
#include "cholesky/factor.cuh"
#include "cholesky/sweep.cuh"
#include "core/info.cuh"

template <class T, int N, int RHS> struct Shared {
  Tile<T, N, N> a;
  FactorScratch<T, N> scratch;
  RightHandSides<T, 1, N, RHS> b;
};

template <class T, int N, int RHS, int WARPS, Engine ENGINE>
__global__ void __launch_bounds__(32 * WARPS,
                                  sizeof(T) == 4 ? kFactorBlocks<Shared<T, N, RHS>, WARPS> : 1)
    posv_block(Batch<const T> a, Batch<const T> b, Batch<T> x, Info info) {
  const int n = same(a.rows, a.cols, b.rows, x.rows), columns = same(x.cols, b.cols);
  constexpr int threads = 32 * WARPS;
  auto& shared = shared_memory<Shared<T, N, RHS>>();

  const auto b_row = shared.b.rows(n, columns);
  load_tile<threads>(shared.a, a[blockIdx.x], Triangle::lower());
  load_rows<threads>(b_row, b.stack(blockIdx.x, 1).by_element(), Triangle::whole(), threadIdx.x);
  finish_loads<threads>();
  factor_tile<ENGINE, threads>(shared.a, n, shared.scratch);
  if (info && threadIdx.x == 0) info.report(blockIdx.x, shared.scratch.first_bad_pivot(n));

  if (threadIdx.x / 32 < columns) {
    sweep_both_ways<32, T>([&](int row) { return shared.a.row(row); },
                           [&](int row) { return b_row(0, row); },
                           [&](int row) { return shared.scratch.diagonal[row].inverse; }, n,
                           int(threadIdx.x / 32), WARPS, columns, bool(a.conj), true);
  }
  __syncthreads(); // Every column is solved.
  store_rows<threads>(x.stack(blockIdx.x, 1).by_element(), b_row, Triangle::whole(), threadIdx.x);
}
