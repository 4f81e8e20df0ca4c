// Cholesky of matrices of order n <= N <= 8, a thread for each.
//
// A warp moves its 32 matrices through shared memory, so that global accesses are coalesced, and
// never meets the other warps. Matrices are staged in their own memory order and transposed, where
// they need it, in registers. `a` may be `l`; `info` may be null.
#include "core/pivot.cuh"
#include "core/tile.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    potrf_thread(const T* a_data, Layout a_layout, T* l_data, Layout l_layout, int* info,
                 Batch batch, int n) {
  constexpr int N = Shape::kRows;
  using Matrices = Tile<T, 32, N * N>;
  Matrices& staged = shared_memory<Matrices[Shape::kWarps]>()[threadIdx.x / 32];
  const auto row_of = [&](int matrix, int row) { return staged.row(matrix) + row * N; };
  const int lane = threadIdx.x % 32;
  const unsigned first = (blockIdx.x * Shape::kWarps + threadIdx.x / 32) * 32;
  if (first >= batch.count) return;

  const Stack<const T> a = stack_of(a_data, a_layout, batch, first, 32, n);
  const Stack<T> l = stack_of(l_data, l_layout, batch, first, 32, n);
  const bool swap_in = a.column_major(), swap_out = l.column_major();
  clear_if<32>(n < N, staged);
  load_rows<32>(row_of, a.transposed_if(swap_in), Triangle::lower().transposed_if(swap_in), lane);
  finish_loads<32>();

  if (lane < a.count()) {
    T m[N * N];
    read_row(m, staged.row(lane));
#pragma unroll
    for (int i = 0; i < N; ++i) {
#pragma unroll
      for (int j = 0; j < i; ++j) {
        // Choosing between values, not between places, keeps the matrix in registers.
        const T below = m[i * N + j], above = m[j * N + i];
        m[i * N + j] = swap_in ? above : below;
      }
    }
    int failed = 0;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      Real<T> pivot = real(m[j * N + j]);
#pragma unroll
      for (int k = 0; k < j; ++k) pivot = minus_norm(pivot, m[j * N + k]);
      const Real<T> inverse = inverse_root(pivot);
      if (failed == 0 && j < n && isnan(inverse)) failed = j + 1;
      m[j * N + j] = from_real<T>(root_from_inverse(pivot, inverse));
#pragma unroll
      for (int i = j + 1; i < N; ++i) {
        T entry = m[i * N + j];
#pragma unroll
        for (int k = 0; k < j; ++k) entry = mul_add(-m[i * N + k], conj(m[j * N + k]), entry);
        // In both triangles: the store zeroes whichever is not wanted.
        m[i * N + j] = m[j * N + i] = entry * inverse;
      }
    }
    write_row(staged.row(lane), m);
    if (info) info[first + lane] = failed;
  }
  __syncwarp(); // Every factor is in shared memory.
  store_rows<32>(l.transposed_if(swap_out), row_of, Triangle::lower().transposed_if(swap_out),
                 lane);
}
