// Solves L X = B for order n <= N <= 32 and few columns: N lanes for each matrix, a row in each.
// A warp never meets the other warps. `b` may be `x`.
#include "core/rows.cuh"

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    trsm_warp(Batch<const T> l_batch, Batch<const T> b_batch, Batch<T> x_batch, int unit_diagonal) {
  const int n = same(l_batch.rows, l_batch.cols), columns = x_batch.cols;
  constexpr int matrices = 32 / N;
  using Rows = Tile<T, 32, N>;
  Rows& staged = shared_memory<Rows[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32, r = lane % N;
  const unsigned first = first_of_warp<WARPS, matrices>();
  if (first >= l_batch.count) return;

  // Lanes without a matrix load the last, so that they read nothing uninitialised.
  const unsigned matrix = min(first + lane / N, l_batch.count - 1);
  const bool exists = first + lane / N < l_batch.count && r < n;
  const auto row_of = [&](int, int row) { return staged.row(lane - r) + Rows::offset(row); };
  clear_if<32>(n < N, staged);
  load_rows<N, Room<1, N, N>>(row_of, l_batch[matrix], Triangle::lower(), r);

  const Window<const T> b = b_batch[matrix];
  const Window<T> x = x_batch[matrix];
  T next = exists ? b.at(r, 0) : T{};
  finish_loads<32>();

  T row[N];
  read_row(row, staged.row(lane));
  const auto diagonal =
      ScaledDivisor<T>::of(unit_diagonal || !exists ? from_real<T>(1) : staged.row(lane)[r]);
#pragma unroll 1
  for (int column = 0; column < columns; ++column) {
    // conj(L) x = b is L conj(x) = conj(b).
    const T entry = conj_if(next, l_batch.conj);
    if (exists && column + 1 < columns) next = b.at(r, column + 1);
    const T solved = substitute_across_lanes<larger(8, N / 2)>(row, diagonal, entry, n);
    if (exists) x.at(r, column) = conj_if(solved, l_batch.conj);
  }
}
