// Solves A X = B for positive definite A of order n <= N <= 32 and up to RHS columns: N / ROWS
// lanes for each matrix, ROWS rows in each. The factor stays in shared memory. A warp never meets
// the others.
#include "cholesky/small.cuh"
#include "cholesky/sweep.cuh"

template <class T, int N, int RHS, int WARPS, int ROWS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    posv_warp(Batch<const T> a_batch, Batch<const T> b, Batch<T> x, int* info) {
  const int n = same(a_batch.rows, a_batch.cols, b.rows, x.rows), columns = same(x.cols, b.cols);
  constexpr int lanes = N / ROWS, count = 32 / lanes;
  struct Shared {
    WarpMatrices<T, N, ROWS> a;
    RightHandSides<T, count, N, RHS> b;
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32, matrix = lane / lanes;
  const unsigned first = first_of_warp<WARPS, count>();
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, count);
  const auto b_row = shared.b.rows(n, columns);
  shared.a.load(a);
  load_rows<32>(b_row, b.stack(first, count).by_element(), Triangle::whole(), lane);
  finish_loads<32>();

  shared.a.factor(a, false, info);
  sweep_both_ways<lanes, T>([&](int row) { return shared.a.rows()(matrix, row); },
                            [&](int row) { return b_row(matrix, row); },
                            [&](int row) { return shared.a.inverses[matrix][row]; }, n, 0, 1,
                            columns, bool(a_batch.conj), matrix < a.count());
  store_rows<32>(x.stack(first, count).by_element(), b_row, Triangle::whole(), lane);
}
