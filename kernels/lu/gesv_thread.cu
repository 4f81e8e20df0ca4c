// Solves A X = B for order n <= N <= 8 and up to RHS columns, a thread for each matrix. The factors
// never leave its registers. A null `b` is the identity. A warp never meets the other warps.
//
// With `pivots`, `a` holds the factors already, `transposed` as in lu/substitution.cuh.
#include "core/info.cuh"
#include "lu/thread_lu.cuh"

// Solves in place for each column of a dense n x `columns` matrix, or for the identity's.
template <bool TRANSPOSED, class T, int N>
__forceinline__ void solve_columns(const ThreadLU<T, N>& lu, T* b, int n, int columns,
                                   bool identity, bool failed) {
#pragma unroll 1
  for (int column = 0; column < columns; ++column, ++b) {
    T x[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int source = TRANSPOSED ? i : lu.nibble(lu.sources, i);
      x[i] = !identity && i < n ? b[source * columns] : from_real<T>(source == column);
#pragma unroll
      for (int k = 0; k < N; ++k) {
        if (k < i) x[i] = mul_add(-lu.m[i][k], x[k], x[i]);
      }
      if (TRANSPOSED && i < n) x[i] = quotient(x[i], lu.m[i][i]);
    }
#pragma unroll
    for (int i = N - 1; i >= 0; --i) {
      if (i >= n) continue;
      if (!TRANSPOSED) x[i] = quotient(x[i], lu.m[i][i]);
      b[(TRANSPOSED ? lu.nibble(lu.sources, i) : i) * columns] = failed ? not_a_number<T>() : x[i];
#pragma unroll
      for (int k = 0; k < N; ++k) {
        if (k < i) x[k] = mul_add(-lu.m[k][i], x[i], x[k]);
      }
    }
  }
}

template <class T, int N, int RHS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    gesv_thread(Batch<const T> a_batch, Batch<const T> b, Batch<T> x_batch, Info info,
                Batch<const int> pivots, int transposed) {
  const int n = same(a_batch.rows, a_batch.cols, b.rows, x_batch.rows),
            columns = same(x_batch.cols, b.cols);
  struct Shared {
    ThreadMatrices<T, N * N> a;
    ThreadMatrices<T, N * RHS> x;
    ThreadMatrices<int, N> pivots;
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32;
  const unsigned first = first_of_warp<WARPS, 32>();
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, 32);
  shared.a.load(a.transposed_if(a.column_major()));
  if (b.data) shared.x.load(b.stack(first, 32));
  if (pivots.data) shared.pivots.load(pivots.stack(first, 32));
  finish_loads<32>();

  if (lane < a.count()) {
    ThreadLU<T, N> lu(shared.a.own(n * n), n, a.column_major());
    bool in_range = true;
    if (pivots.data) {
      in_range = lu.adopt(shared.pivots.own(n), n, a_batch.conj);
    } else {
      lu.factor(n);
    }
    const int zero = lu.first_zero_pivot(n);
    if (info) info.report(first + lane, zero);

    T* const x = shared.x.own(n * columns);
    transposed ? solve_columns<true>(lu, x, n, columns, false, zero || !in_range)
               : solve_columns<false>(lu, x, n, columns, !b.data, zero || !in_range);
  }
  __syncwarp(); // Every solution is in shared memory.
  shared.x.store(x_batch.stack(first, 32));
}
