// Solves A X = B for positive definite A of order n <= N <= 32 and a few columns, N lanes for each
// matrix. The factor never leaves shared memory. A warp never meets the other warps.
#include "cholesky/small.cuh"
#include "core/sides.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    posv_warp(const T* a_data, Layout a_layout, const T* b_data, Layout b_layout, T* x_data,
              Layout x_layout, int* info, Batch batch, int n, int columns) {
  constexpr int N = Shape::kRows, count = 32 / N;
  struct Shared {
    WarpMatrices<T, N> a;
    Sides<T, count, N, Shape::kCols> b;
  };
  Shared& shared = shared_memory<Shared[Shape::kWarps]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32, matrix = lane / N;
  const unsigned first = (blockIdx.x * Shape::kWarps + threadIdx.x / 32) * count;
  if (first >= batch.count) return;

  const Stack<const T> a = stack_of(a_data, a_layout, batch, first, count, n);
  const auto b_row = shared.b.rows(n, columns);
  shared.a.load(a);
  load_rows<32>(b_row, sides_of(b_data, b_layout, batch, first, count, n, columns),
                Triangle::whole(), lane);
  finish_loads<32>();

  const Real<T> inverse = shared.a.factor(a, false, info);
  sweep_both_ways<N, T>([&](int row) { return shared.a.rows()(matrix, row); },
                        [&](int row) { return b_row(matrix, row); },
                        [&](int row) { return shuffle<N>(inverse, row); }, n, 0, 1, columns,
                        bool(a_layout.conj), matrix < a.count());
  store_rows<32>(sides_of(x_data, x_layout, batch, first, count, n, columns), b_row,
                 Triangle::whole(), lane);
}
