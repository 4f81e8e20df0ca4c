// Solves L X = B for order n <= N <= 32 and many columns: a thread for each column, held in its
// registers. A warp takes 32 columns of one matrix and never meets the other warps. `b` may be `x`.
#include "core/rows.cuh"

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    trsm_thread(Batch<const T> l, Batch<const T> b, Batch<T> x, int unit_diagonal) {
  declare_tasks<WARPS, 1, 32>();
  const int n = same(l.rows, l.cols, b.rows, x.rows), columns = same(x.cols, b.cols);
  struct Shared {
    Tile<T, N, N> l;
    Tile<T, 32, N> x; // Transposed: a row for each column.
    ScaledDivisor<T> diagonal[N];
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const unsigned task = blockIdx.x * WARPS + warp_index<WARPS>(), groups = ceil_div(columns, 32);
  const unsigned matrix = task / groups;
  const int first = task % groups * 32, lane = threadIdx.x % 32;
  if (matrix >= l.count) return;

  load_tile<32>(shared.l, l[matrix], Triangle::lower());
  load_tile<32>(shared.x, b[matrix].transposed_if(true).part(first, 0, 32, N), Triangle::whole());
  finish_loads<32>();
  if (lane < N) {
    shared.diagonal[lane] = ScaledDivisor<T>::of(
        unit_diagonal || lane >= n ? from_real<T>(1) : shared.l.row(lane)[lane]);
  }
  __syncwarp(); // The divisors are ready.

  const auto row_of = [&](int row) { return shared.l.row(row); };
  constexpr int sure = N < 16 ? N : N / 4 * 3;
  substitute_in_place<N, sure>(shared.x.row(lane), row_of, shared.diagonal, l.conj, n);
  __syncwarp(); // Every column is solved.
  store_tile<32>(x[matrix].transposed_if(true).part(first, 0, 32, N), shared.x, Triangle::whole());
}
