// Cholesky of matrices of order n <= N <= 8, a thread for each.
//
// A warp moves its 32 matrices through shared memory, so that global accesses are coalesced, and
// never meets the other warps. `a` may be `l`; `info` may be null.
#include "cholesky/small.cuh"
#include "core/info.cuh"

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    potrf_thread(Batch<const T> a_batch, Batch<T> l_batch, Info info) {
  const int n = same(a_batch.rows, a_batch.cols, l_batch.rows, l_batch.cols);
  using Matrices = Tile<T, 32, N * N>;
  using Full = Room<32, N, N>;
  Matrices& staged = shared_memory<Matrices[WARPS]>()[threadIdx.x / 32];
  const auto row_of = [&](int matrix, int row) { return staged.row(matrix) + row * N; };
  const int lane = threadIdx.x % 32;
  const unsigned first = first_of_warp<WARPS, 32>();
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, 32);
  load_lower<Full>(staged, row_of, a, n < N);
  finish_loads<32>();
  if (lane < a.count()) {
    T m[N * N];
    Real<T> inverse[N];
    const int failed = factor_in_thread<N>(m, inverse, staged.row(lane), a.column_major(), n);
    write_row(staged.row(lane), m);
    if (info) info.report(first + lane, failed);
  }
  __syncwarp(); // Every factor is in shared memory.
  const Stack<T> l = l_batch.stack(first, 32);
  const bool swap = l.column_major();
  store_rows<32, Full>(l.transposed_if(swap), row_of, Triangle::lower().transposed_if(swap), lane);
}
