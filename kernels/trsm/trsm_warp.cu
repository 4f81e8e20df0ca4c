// Solves L X = B for order n <= N <= 32 and few columns: N lanes for each matrix, a row in each.
// A warp never meets the other warps. `b` may be `x`.
#include "core/rows.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    trsm_warp(const T* l_data, Layout l_layout, const T* b_data, Layout b_layout, T* x_data,
              Layout x_layout, Batch batch, int n, int columns, int unit_diagonal) {
  constexpr int N = Shape::kRows;
  constexpr int matrices = 32 / N;
  using Rows = Tile<T, 32, N>;
  Rows& staged = shared_memory<Rows[Shape::kWarps]>()[threadIdx.x / 32];
  const auto row_of = [&](int matrix, int row) { return staged.row(matrix * N + row); };
  const int lane = threadIdx.x % 32, r = lane % N;
  const unsigned first = (blockIdx.x * Shape::kWarps + threadIdx.x / 32) * matrices;
  if (first >= batch.count) return;

  const Stack<const T> l = stack_of(l_data, l_layout, batch, first, matrices, n);
  clear_if<32>(n < N || l.count() < matrices, staged);
  load_rows<32>(row_of, l, Triangle::lower(), lane);

  const unsigned matrix = first + lane / N;
  const bool exists = matrix < batch.count && r < n;
  const Window<const T> b = matrix_of(b_data, b_layout, batch, matrix, n, columns);
  const Window<T> x = matrix_of(x_data, x_layout, batch, matrix, n, columns);
  T next = exists ? b.at(r, 0) : T{};
  finish_loads<32>();

  T row[N];
  read_row(row, staged.row(lane));
  const auto diagonal =
      ScaledDivisor<T>::of(unit_diagonal || !exists ? from_real<T>(1) : staged.row(lane)[r]);
#pragma unroll 1
  for (int column = 0; column < columns; ++column) {
    // conj(L) x = b is L conj(x) = conj(b).
    const T entry = conj_if(next, l_layout.conj);
    if (exists && column + 1 < columns) next = b.at(r, column + 1);
    const T solved = substitute_across_lanes(row, diagonal, entry);
    if (exists) x.at(r, column) = conj_if(solved, l_layout.conj);
  }
}
