// Solves A X = B for order n <= N <= 8 and a few columns, a thread for each matrix. The factors
// never leave its registers. A null `b` is the identity. A warp never meets the other warps.
#include "core/sides.cuh"
#include "lu/thread_lu.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    gesv_thread(const T* a_data, Layout a_layout, const T* b_data, Layout b_layout, T* x_data,
                Layout x_layout, int* info, Batch batch, int n, int columns) {
  constexpr int N = Shape::kRows;
  struct Shared {
    ThreadMatrices<T, N * N> a;
    ThreadMatrices<T, N * Shape::kCols> x;
  };
  Shared& shared = shared_memory<Shared[Shape::kWarps]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32;
  const unsigned first = (blockIdx.x * Shape::kWarps + threadIdx.x / 32) * 32;
  if (first >= batch.count) return;

  const Stack<const T> a = sides_of(a_data, a_layout, batch, first, 32, n, n);
  shared.a.load(a);
  if (b_data) shared.x.load(sides_of(b_data, b_layout, batch, first, 32, n, columns));
  finish_loads<32>();

  if (lane < a.count()) {
    const ThreadLU<T, N> lu(shared.a.own(n * n), n);
    int failed = 0;
#pragma unroll
    for (int i = N - 1; i >= 0; --i) {
      if (i < n && is_zero(lu.m[i][i])) failed = i + 1;
    }
    if (info) info[first + lane] = failed;

#pragma unroll 1
    for (int column = 0; column < columns; ++column) {
      T* const side = shared.x.own(n * columns) + column;
      T x[N];
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const int source = lu.nibble(lu.sources, i);
        x[i] = b_data && i < n ? side[source * columns] : from_real<T>(source == column);
#pragma unroll
        for (int k = 0; k < N; ++k) {
          if (k < i) x[i] = mul_add(-lu.m[i][k], x[k], x[i]);
        }
      }
#pragma unroll
      for (int i = N - 1; i >= 0; --i) {
        if (i >= n) continue;
        x[i] = quotient(x[i], lu.m[i][i]);
        side[i * columns] = failed ? not_a_number<T>() : x[i];
#pragma unroll
        for (int k = 0; k < N; ++k) {
          if (k < i) x[k] = mul_add(-lu.m[k][i], x[i], x[k]);
        }
      }
    }
  }
  __syncwarp(); // Every solution is in shared memory.
  shared.x.store(sides_of(x_data, x_layout, batch, first, 32, n, columns));
}
