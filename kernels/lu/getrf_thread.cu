// LU of matrices of order n <= N <= 8, a thread for each. A warp never meets the other warps.
//
// It writes the factors and pivots, or if `lu` is null only what Determinant::store does.
#include "core/sides.cuh"
#include "lu/thread_lu.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    getrf_thread(const T* a_data, Layout a_layout, T* lu_data, Layout lu_layout, int* pivots,
                 T* values, Real<T>* logarithms, Batch batch, int n) {
  constexpr int N = Shape::kRows;
  auto& staged = shared_memory<ThreadMatrices<T, N * N>[Shape::kWarps]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32;
  const unsigned first = (blockIdx.x * Shape::kWarps + threadIdx.x / 32) * 32;
  if (first >= batch.count) return;

  const Stack<const T> a = sides_of(a_data, a_layout, batch, first, 32, n, n);
  staged.load(a);
  finish_loads<32>();

  unsigned swaps = 0;
  if (lane < a.count()) {
    T* const own = staged.own(n * n);
    const ThreadLU<T, N> lu(own, n);
    swaps = lu.pivots;
    if (lu_data) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
#pragma unroll
        for (int j = 0; j < N; ++j) {
          if (i < n && j < n) own[i * n + j] = lu.m[i][j];
        }
      }
    } else {
      auto product = Determinant<T>::of(lu.m[0][0], lu.nibble(swaps, 0) != 0);
#pragma unroll
      for (int i = 1; i < N; ++i) {
        if (i < n) product = product * product.of(lu.m[i][i], lu.nibble(swaps, i) != i);
      }
      product.store(values, logarithms, first + lane);
    }
  }
  if (!lu_data) return;

  __syncwarp(); // Every factor is in shared memory.
  staged.store(sides_of(lu_data, lu_layout, batch, first, 32, n, n));
  const Divider matrix_of(n);
  for (int i = lane; i < 32 * n; i += 32) {
    const int matrix = matrix_of(i);
    const int pivot = ThreadLU<T, N>::nibble(shuffle<32>(swaps, matrix), i - matrix * n);
    if (matrix < a.count()) pivots[first * n + i] = pivot;
  }
}
