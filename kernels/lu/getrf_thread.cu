// LU of matrices of order n <= N <= 8, a thread for each. A warp never meets the other warps.
//
// It writes the factors, pivots and `info`, or if `lu` is null only what Determinant::store does.
#include "core/info.cuh"
#include "lu/thread_lu.cuh"

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    getrf_thread(Batch<const T> a_batch, Batch<T> lu_batch, int* pivots, int origin, Info info,
                 T* values, Real<T>* logarithms) {
  const int n = same(a_batch.rows, a_batch.cols, lu_batch.rows, lu_batch.cols);
  auto& staged = shared_memory<ThreadMatrices<T, N * N>[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32;
  const unsigned first = first_of_warp<WARPS, 32>();
  same(a_batch.extents[0], lu_batch.extents[0]); // With the count, this saves 32 registers.
  if (first >= same(a_batch.count, lu_batch.count)) return;

  const Stack<const T> a = a_batch.stack(first, 32);
  staged.load(a.transposed_if(a.column_major()));
  finish_loads<32>();

  const Stack<T> result = lu_batch.stack(first, 32);
  const bool by_columns = result.column_major();
  unsigned swaps = 0;
  if (lane < a.count()) {
    T* const own = staged.at(lane, n * n);
    ThreadLU<T, N> lu(own, n, a.column_major());
    lu.factor(n);
    swaps = lu.pivots;
    if (lu_batch.data) {
      lu.store(own, n, by_columns);
      if (info) info.report(first + lane, lu.first_zero_pivot(n));
    } else {
      auto product = Determinant<T>::of(lu.m[0][0], lu.nibble(swaps, 0) != 0);
#pragma unroll
      for (int i = 1; i < N; ++i) {
        if (i < n) product = product * product.of(lu.m[i][i], lu.nibble(swaps, i) != i);
      }
      product.store(values, logarithms, first + lane);
    }
  }
  if (!lu_batch.data) return;

  __syncwarp(); // Every factor is in shared memory.
  staged.store(result.transposed_if(by_columns));
  const Divider matrix_at(n);
  for (int i = lane; i < 32 * n; i += 32) {
    const int matrix = matrix_at(i);
    const int pivot = ThreadLU<T, N>::nibble(shuffle<32>(swaps, matrix), i - matrix * n);
    if (matrix < a.count()) pivots[first * n + i] = origin + pivot;
  }
}
