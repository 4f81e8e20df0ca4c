// Cholesky of matrices of order n <= N <= 8, a thread for each.
//
// A warp moves its 32 matrices through shared memory, so that global accesses are coalesced, and
// never meets the other warps. `a` may be `l`; `info` may be null.
#include "cholesky/small.cuh"
#include "core/info.cuh"
#include "core/occupancy.cuh"

// In float32 shared memory may have room for 24 warps, so their registers must fit too.
template <class T, int N, int WARPS>
__global__ void
__launch_bounds__(32 * WARPS,
                  kBlocksWithRoom<Tile<T, 32, N * N>[WARPS], sizeof(T) == 4 ? 24 / WARPS : 1>)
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
  const bool exists = lane < a.count();
  T m[N * N];
  Real<T> inverse[N];
  read_lower<N>(m, staged, a, exists ? lane : 0);
  const int failed = factor_in_thread<N>(m, inverse, n);
  if (info && exists) info.report(first + lane, failed);
  __syncwarp(); // No lane still reads the matrices.

  const Stack<T> l = l_batch.stack(first, 32);
  Real<T> zero = 0;
  pin(zero); // The compiler would store a run of known zeros apart, and so break up packs.
  const auto factor = [&](int row, int col) {
    return col <= row ? m[row * N + col] : from_real<T>(zero);
  };
  using Run = DenseRun<T, N, T>;
  if (Run::suits(l)) {
    const Run run(staged.data, l);
    // Backwards, so that the last row and column overwrite those past them.
#pragma unroll
    for (int i = N - 1; i >= 0 && exists; --i) {
      const auto row = run.row(lane, i);
#pragma unroll
      for (int j = N - 1; j >= 0; --j) row(j) = factor(i, j);
    }
    __syncwarp(); // Every factor is in shared memory.
    return run.store();
  }
  const auto write = [&](auto entry) {
    T square[N * N];
#pragma unroll
    for (int i = 0; i < N * N; ++i) square[i] = entry(i / N, i % N);
    int own = lane;
    pin(own); // It would also share the first store between the two branches.
    write_row(staged.row(own), square);
    __syncwarp(); // Every factor is in shared memory.
  };
  const bool swap = l.column_major();
  if (swap) {
    write([&](int row, int col) { return factor(col, row); });
  } else {
    write(factor);
  }
  store_rows<32, Full>(l.transposed_if(swap), row_of, Triangle::whole(), lane);
}
