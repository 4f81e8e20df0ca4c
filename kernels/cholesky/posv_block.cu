// Solves A X = B for positive definite A of order n <= N and a few columns, a block for each
// matrix. The factor never leaves shared memory, and the warps then share out the columns.
#include "core/sides.cuh"
#include "core/strips.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    posv_block(const T* a_data, Layout a_layout, const T* b_data, Layout b_layout, T* x_data,
               Layout x_layout, int* info, Batch batch, int n, int columns) {
  constexpr int N = Shape::kRows, threads = Shape::kThreads;
  struct Shared {
    Tile<T, N, N> a;
    FactorScratch<T, N> scratch;
    Sides<T, 1, N, Shape::kCols> b;
  };
  Shared& shared = shared_memory<Shared>();

  const auto b_row = shared.b.rows(n, columns);
  load_tile<threads>(shared.a, matrix_of(a_data, a_layout, batch, blockIdx.x, n, n),
                     Triangle::lower());
  load_rows<threads>(b_row, sides_of(b_data, b_layout, batch, blockIdx.x, 1, n, columns),
                     Triangle::whole(), threadIdx.x);
  finish_loads<threads>();
  const int failed = factor_tile<Shape::kEngine, threads>(shared.a, n, shared.scratch);
  if (info && threadIdx.x == 0) info[blockIdx.x] = failed;

  if (threadIdx.x / 32 < columns) {
    sweep_both_ways<32, T>(
        [&](int row) { return shared.a.row(row); }, [&](int row) { return b_row(0, row); },
        [&](int row) { return shared.scratch.diagonal[row].inverse; }, n, int(threadIdx.x / 32),
        int(Shape::kWarps), columns, bool(a_layout.conj), true);
  }
  __syncthreads(); // Every column is solved.
  store_rows<threads>(sides_of(x_data, x_layout, batch, blockIdx.x, 1, n, columns), b_row,
                      Triangle::whole(), threadIdx.x);
}
