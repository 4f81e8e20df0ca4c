// Solves L X = B for order n <= N <= 32 and many columns: a thread for each column, held in its
// registers. A warp takes 32 columns of one matrix and never meets the other warps. `b` may be `x`.
#include "core/rows.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    trsm_thread(const T* l_data, Layout l_layout, const T* b_data, Layout b_layout, T* x_data,
                Layout x_layout, Batch batch, int n, int columns, int unit_diagonal) {
  constexpr int N = Shape::kRows;
  struct Shared {
    Tile<T, N, N> l;
    Tile<T, 32, N> x; // Transposed: a row for each column.
    ScaledDivisor<T> diagonal[N];
  };
  Shared& shared = shared_memory<Shared[Shape::kWarps]>()[threadIdx.x / 32];
  const unsigned task = blockIdx.x * Shape::kWarps + threadIdx.x / 32,
                 groups = ceil_div(columns, 32);
  const unsigned matrix = task / groups;
  const int first = task % groups * 32, lane = threadIdx.x % 32;
  if (matrix >= batch.count) return;

  const Window<const T> b = matrix_of(b_data, b_layout, batch, matrix, n, columns);
  load_tile<32>(shared.l, matrix_of(l_data, l_layout, batch, matrix, n, n), Triangle::lower());
  load_tile<32>(shared.x, b.transposed_if(true).part(first, 0, 32, N), Triangle::whole());
  finish_loads<32>();
  if (lane < N) {
    shared.diagonal[lane] = ScaledDivisor<T>::of(
        unit_diagonal || lane >= n ? from_real<T>(1) : shared.l.row(lane)[lane]);
  }
  __syncwarp(); // The divisors are ready.

  const auto row_of = [&](int row) { return shared.l.row(row); };
  substitute_in_place<N>(shared.x.row(lane), row_of, shared.diagonal, l_layout.conj);
  __syncwarp(); // Every column is solved.
  const Window<T> x = matrix_of(x_data, x_layout, batch, matrix, n, columns);
  store_tile<32>(x.transposed_if(true).part(first, 0, 32, N), shared.x, Triangle::whole());
}
