// Solves A X = B for positive definite A of order n <= N <= 8 and up to RHS columns, a thread for
// each matrix. The factor never leaves its registers. A warp never meets the other warps.
#include "cholesky/rhs.cuh"
#include "cholesky/small.cuh"
#include "core/info.cuh"

template <class T, int N, int RHS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    posv_thread(Batch<const T> a_batch, Batch<const T> b, Batch<T> x_batch, Info info) {
  const int n = same(a_batch.rows, a_batch.cols, b.rows, x_batch.rows),
            columns = same(x_batch.cols, b.cols);
  struct Shared {
    Tile<T, 32, N * N> a;
    RightHandSides<T, 32, N, RHS> b;
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32;
  const unsigned first = first_of_warp<WARPS, 32>();
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, 32);
  const auto a_row = [&](int matrix, int row) { return shared.a.row(matrix) + row * N; };
  const auto b_row = shared.b.template rows<true>(n, columns);
  load_lower<Room<32, N, N>>(shared.a, a_row, a, n < N);
  load_rows<32>(b_row, b.stack(first, 32).by_element(), Triangle::whole(), lane);
  finish_loads<32>();

  if (lane < a.count()) {
    T m[N * N];
    Real<T> inverse[N];
    read_lower<N>(m, shared.a, a, lane);
    const int failed = factor_in_thread<N>(m, inverse, n);
    if (info) info.report(first + lane, failed);
#pragma unroll 1
    for (int column = 0; column < columns; ++column) {
      T x[N]; // conj(A) x = b is A conj(x) = conj(b).
#pragma unroll
      for (int i = 0; i < N; ++i) {
        x[i] = conj_if(b_row(lane, min(i, n - 1))[column], a_batch.conj);
#pragma unroll
        for (int k = 0; k < i; ++k) x[i] = mul_add(-m[i * N + k], x[k], x[i]);
        x[i] = x[i] * inverse[i];
      }
#pragma unroll
      for (int i = N - 1; i >= 0; --i) {
        if (i >= n) continue; // Rows past n hold NaN.
        x[i] = x[i] * inverse[i];
        b_row(lane, i)[column] = conj_if(x[i], a_batch.conj);
#pragma unroll
        for (int k = 0; k < i; ++k) x[k] = mul_add(-conj(m[i * N + k]), x[i], x[k]);
      }
    }
  }
  __syncwarp(); // Every solution is in shared memory.
  store_rows<32>(x_batch.stack(first, 32).by_element(), b_row, Triangle::whole(), lane);
}
