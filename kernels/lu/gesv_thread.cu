// Solves A X = B for order n <= N <= 8 and up to RHS columns, a thread for each matrix. The factors
// never leave its registers. A null `b` is the identity. A warp never meets the other warps.
#include "core/info.cuh"
#include "lu/thread_lu.cuh"

template <class T, int N, int RHS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    gesv_thread(Batch<const T> a_batch, Batch<const T> b, Batch<T> x_batch, Info info) {
  const int n = same(a_batch.rows, a_batch.cols, b.rows, x_batch.rows),
            columns = same(x_batch.cols, b.cols);
  struct Shared {
    ThreadMatrices<T, N * N> a;
    ThreadMatrices<T, N * RHS> x;
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32;
  const unsigned first = first_of_warp<WARPS, 32>();
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, 32);
  shared.a.load(a);
  if (b.data) shared.x.load(b.stack(first, 32));
  finish_loads<32>();

  if (lane < a.count()) {
    const ThreadLU<T, N> lu(shared.a.own(n * n), n);
    int failed = 0;
#pragma unroll
    for (int i = N - 1; i >= 0; --i) {
      if (i < n && is_zero(lu.m[i][i])) failed = i + 1;
    }
    if (info) info.report(first + lane, failed);

#pragma unroll 1
    for (int column = 0; column < columns; ++column) {
      T* const rhs = shared.x.own(n * columns) + column;
      T x[N];
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const int source = lu.nibble(lu.sources, i);
        x[i] = b.data && i < n ? rhs[source * columns] : from_real<T>(source == column);
#pragma unroll
        for (int k = 0; k < N; ++k) {
          if (k < i) x[i] = mul_add(-lu.m[i][k], x[k], x[i]);
        }
      }
#pragma unroll
      for (int i = N - 1; i >= 0; --i) {
        if (i >= n) continue;
        x[i] = quotient(x[i], lu.m[i][i]);
        rhs[i * columns] = failed ? not_a_number<T>() : x[i];
#pragma unroll
        for (int k = 0; k < N; ++k) {
          if (k < i) x[k] = mul_add(-lu.m[k][i], x[i], x[k]);
        }
      }
    }
  }
  __syncwarp(); // Every solution is in shared memory.
  shared.x.store(x_batch.stack(first, 32));
}
