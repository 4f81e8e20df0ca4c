// Solves A X = B for positive definite A of order n <= N <= 32 and up to RHS columns: N lanes for
// each matrix, a row in each. The factor stays in shared memory. A warp never meets the others.
#include "cholesky/small.cuh"
#include "cholesky/sweep.cuh"

// __grid_constant__ leaves the results' strides unread until the end, which frees registers.
template <class T, int N, int RHS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    posv_warp(Batch<const T> a_batch, Batch<const T> b, const __grid_constant__ Batch<T> x,
              int* info) {
  const int n = same(a_batch.rows, a_batch.cols, b.rows), columns = b.cols;
  constexpr int count = 32 / N;
  struct Shared {
    WarpMatrices<T, N> a;
    RightHandSides<T, count, N, RHS> b;
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32, matrix = lane / N;
  const unsigned first = first_of_warp<WARPS, count>();
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, count);
  const auto b_row = shared.b.rows(n, columns);
  shared.a.load(a);
  load_rows<32>(b_row, b.stack(first, count).by_element(), Triangle::whole(), lane);
  finish_loads<32>();

  const Real<T> inverse = shared.a.factor(a, false, info);
  sweep_both_ways<N, T>([&](int row) { return shared.a.rows()(matrix, row); },
                        [&](int row) { return b_row(matrix, row); },
                        [&](int row) { return shuffle<N>(inverse, row); }, n, 0, 1, columns,
                        bool(a_batch.conj), matrix < a.count());
  store_rows<32>(x.stack(first, count).by_element(), b_row, Triangle::whole(), lane);
}
