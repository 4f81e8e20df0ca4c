// Cholesky of matrices of order n <= N <= 8, a thread for each.
//
// A warp moves its 32 matrices through shared memory, so that global accesses are coalesced, and
// never meets the other warps. `a` may be `l`; `info` may be null.
#include "cholesky/small.cuh"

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
  load_lower(staged, row_of, a, n < N);
  finish_loads<32>();
  if (lane < a.count()) {
    T m[N * N];
    Real<T> inverse[N];
    const int failed = factor_in_thread<N>(m, inverse, staged.row(lane), a.column_major(), n);
    write_row(staged.row(lane), m);
    if (info) info[first + lane] = failed;
  }
  __syncwarp(); // Every factor is in shared memory.
  const Stack<T> l = stack_of(l_data, l_layout, batch, first, 32, n);
  const bool swap = l.column_major();
  store_rows<32>(l.transposed_if(swap), row_of, Triangle::lower().transposed_if(swap), lane);
}
