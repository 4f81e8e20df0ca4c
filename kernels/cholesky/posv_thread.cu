// Solves A X = B for positive definite A of order n <= N <= 8 and a few columns, a thread for each
// matrix. The factor never leaves its registers. A warp never meets the other warps.
#include "cholesky/small.cuh"
#include "core/sides.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    posv_thread(const T* a_data, Layout a_layout, const T* b_data, Layout b_layout, T* x_data,
                Layout x_layout, int* info, Batch batch, int n, int columns) {
  constexpr int N = Shape::kRows;
  struct Shared {
    Tile<T, 32, N * N> a;
    Sides<T, 32, N, Shape::kCols> b;
  };
  Shared& shared = shared_memory<Shared[Shape::kWarps]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32;
  const unsigned first = (blockIdx.x * Shape::kWarps + threadIdx.x / 32) * 32;
  if (first >= batch.count) return;

  const Stack<const T> a = stack_of(a_data, a_layout, batch, first, 32, n);
  const auto a_row = [&](int matrix, int row) { return shared.a.row(matrix) + row * N; };
  const auto b_row = shared.b.template rows<true>(n, columns);
  load_lower(shared.a, a_row, a, n < N);
  load_rows<32>(b_row, sides_of(b_data, b_layout, batch, first, 32, n, columns), Triangle::whole(),
                lane);
  finish_loads<32>();

  if (lane < a.count()) {
    T m[N * N];
    Real<T> inverse[N];
    const int failed = factor_in_thread<N>(m, inverse, shared.a.row(lane), a.column_major(), n);
    if (info) info[first + lane] = failed;
#pragma unroll 1
    for (int column = 0; column < columns; ++column) {
      T x[N]; // conj(A) x = b is A conj(x) = conj(b).
#pragma unroll
      for (int i = 0; i < N; ++i) {
        x[i] = conj_if(b_row(lane, min(i, n - 1))[column], a_layout.conj);
#pragma unroll
        for (int k = 0; k < i; ++k) x[i] = mul_add(-m[i * N + k], x[k], x[i]);
        x[i] = x[i] * inverse[i];
      }
#pragma unroll
      for (int i = N - 1; i >= 0; --i) {
        if (i >= n) continue; // Rows past n hold NaN.
        x[i] = x[i] * inverse[i];
        b_row(lane, i)[column] = conj_if(x[i], a_layout.conj);
#pragma unroll
        for (int k = 0; k < i; ++k) x[k] = mul_add(-conj(m[i * N + k]), x[i], x[k]);
      }
    }
  }
  __syncwarp(); // Every solution is in shared memory.
  store_rows<32>(sides_of(x_data, x_layout, batch, first, 32, n, columns), b_row, Triangle::whole(),
                 lane);
}
