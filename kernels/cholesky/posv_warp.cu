// Solves A X = B for positive definite A of order n <= N <= 48 and up to RHS columns: N / ROWS
// lanes for each matrix, ROWS rows in each. The factor stays in shared memory. A warp never meets
// the others.
#include "cholesky/small.cuh"
#include "cholesky/sweep.cuh"
#include "core/occupancy.cuh"

template <class T, int N, int RHS, int ROWS> struct Shared {
  WarpMatrices<T, N, ROWS> a;
  RightHandSides<T, 32 * ROWS / N, N, RHS> b;
};

// In float32 shared memory may have room for 16 warps, so their registers must fit too.
template <class T, int N, int RHS, int WARPS, int ROWS>
__global__ void __launch_bounds__(
    32 * WARPS,
    kBlocksWithRoom<Shared<T, N, RHS, ROWS>[WARPS], sizeof(T) == 4 ? ceil_div(16, WARPS) : 1>)
    posv_warp(Batch<const T> a_batch, Batch<const T> b_batch, Batch<T> x_batch, Info info) {
  const int n = same(a_batch.rows, a_batch.cols, b_batch.rows, x_batch.rows),
            columns = same(x_batch.cols, b_batch.cols);
  constexpr int lanes = N / ROWS, count = 32 / lanes;
  auto& shared = shared_memory<Shared<T, N, RHS, ROWS>[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32, matrix = lane / lanes;
  const unsigned first = first_of_warp<WARPS, count>();
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, count);
  const Stack<const T> b = b_batch.stack(first, count).by_element();
  const Stack<T> x = x_batch.stack(first, count).by_element();
  // Each lane solves its own column, unless that leaves so many idle that sharing one costs less.
  const bool by_column = lanes <= 4 || columns >= smaller(4, lanes / 4);
  const auto b_row = shared.b.rows(n, columns);
  const auto dense_row = shared.b.template dense_rows<lanes>(n, columns);
  shared.a.load(a);
  if (by_column) {
    load_rows<32>(dense_row, b, Triangle::whole(), lane);
  } else {
    load_rows<32>(b_row, b, Triangle::whole(), lane);
  }
  finish_loads<32>();

  typename WarpMatrices<T, N, ROWS>::Factor l;
  shared.a.factor(l, a, info);
  shared.a.keep(l);
  const auto l_row = [&](int row) { return shared.a.rows()(matrix, row); };
  const RootDivisor<T>* const diagonal = shared.a.diagonals[matrix];
  if (by_column) {
#pragma unroll 1
    for (int column = lane % lanes; column < columns && matrix < a.count(); column += lanes) {
      const auto b_at = [&](int row) -> T& { return dense_row(matrix, row)[column]; };
      solve_in_thread<N % 8 ? 4 : 8>(l_row, b_at, diagonal, n, a_batch.conj);
    }
    __syncwarp(); // Every column is solved.
    store_rows<32>(x, dense_row, Triangle::whole(), lane);
  } else {
    sweep_both_ways<lanes, T>(
        l_row, [&](int row) { return b_row(matrix, row); },
        [&](int row) { return diagonal[row].inverse; }, n, 0, 1, columns, bool(a_batch.conj),
        matrix < a.count());
    store_rows<32>(x, b_row, Triangle::whole(), lane);
  }
}
