// Cholesky of matrices of order n <= N <= 32, N lanes for each, with a row in each lane's
// registers.
//
// A warp moves its 32 / N matrices through shared memory in their own memory order, and never
// meets the other warps. `a` may be `l`; `info` may be null.
#include "core/rows.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    potrf_warp(const T* a_data, Layout a_layout, T* l_data, Layout l_layout, int* info, Batch batch,
               int n) {
  constexpr int N = Shape::kRows;
  constexpr int matrices = 32 / N;
  // Matrices narrower than the banks are staggered, so that their columns can be read together.
  constexpr int spacing = N < kStrip<T> ? N + 8 : N;
  struct Shared {
    Tile<T, matrices * spacing, N> staged;
    ColumnExchange<T> exchange;
  };
  Shared& shared = shared_memory<Shared[Shape::kWarps]>()[threadIdx.x / 32];
  const auto row_of = [&](int matrix, int row) {
    return shared.staged.row(matrix * spacing + row);
  };
  const int lane = threadIdx.x % 32, matrix = lane / N, r = lane % N;
  const unsigned first = (blockIdx.x * Shape::kWarps + threadIdx.x / 32) * matrices;
  if (first >= batch.count) return;

  const Stack<const T> a = stack_of(a_data, a_layout, batch, first, matrices, n);
  const Stack<T> l = stack_of(l_data, l_layout, batch, first, matrices, n);
  const bool swap_in = a.column_major(), swap_out = l.column_major();
  clear_if<32>(n < N || a.count() < matrices, shared.staged);
  load_rows<32>(row_of, a.transposed_if(swap_in), Triangle::lower().transposed_if(swap_in), lane);
  finish_loads<32>();

  T row[N];
  T* const home = row_of(matrix, r);
  if (swap_in) {
#pragma unroll
    for (int j = 0; j < N; ++j) row[j] = row_of(matrix, 0)[shared.staged.offset(j) + r];
  } else {
    read_row(row, home);
  }
  // The barriers in here also come between the reads above and the writes below.
  const Real<T> pivot = factor_rows(row, real(home[r]), n, shared.exchange);
  if (swap_out) {
#pragma unroll
    for (int j = 0; j < N; ++j) row_of(matrix, 0)[shared.staged.offset(j) + r] = row[j];
  } else {
    write_row(home, row);
  }
  const Real<T> inverse = inverse_root(pivot);
  home[r] = from_real<T>(root_from_inverse(pivot, inverse));

  const unsigned failed = __ballot_sync(kWholeWarp, r < n && isnan(inverse));
  if (info && r == 0 && matrix < a.count()) {
    info[first + matrix] = __ffs(failed >> lane & kWholeWarp >> (32 - N));
  }
  __syncwarp(); // Every factor is in shared memory.
  store_rows<32>(l.transposed_if(swap_out), row_of, Triangle::lower().transposed_if(swap_out),
                 lane);
}
