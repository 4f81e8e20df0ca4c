// Solves A X = B for order n <= N <= 8, by a thread for each RHS columns of each matrix. The
// factors never leave its registers: each of a matrix's 2^`sharing` threads finds them for itself.
// A null `b` is the identity. A warp never meets the other warps.
//
// With `pivots`, `a` holds the factors already, `transposed` as in lu/substitution.cuh.
#include "core/info.cuh"
#include "lu/thread_lu.cuh"

// Solves in place for this thread's share of a dense n x `columns` matrix, or of the identity.
template <bool TRANSPOSED, class T, int N>
__forceinline__ void solve_columns(const ThreadLU<T, N>& lu, T* rhs, int n, int columns,
                                   int sharers, bool identity, bool failed) {
#pragma unroll 1
  for (int column = threadIdx.x & sharers - 1; column < columns; column += sharers) {
    T* const b = rhs + column;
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
                Batch<const int> pivots, int origin, int transposed, int sharing) {
  const int n = same(a_batch.rows, a_batch.cols, b.rows, x_batch.rows),
            columns = same(x_batch.cols, b.cols);
  struct Shared {
    ThreadMatrices<T, N * N> a;
    ThreadMatrices<T, N * RHS> x;
    ThreadMatrices<int, N> pivots;
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const int matrix = threadIdx.x % 32 >> sharing, sharers = 1 << sharing, count = 32 >> sharing;
  const unsigned first = first_of_warp<WARPS, 32>() >> sharing;
  if (first >= a_batch.count) return;

  const Stack<const T> a = a_batch.stack(first, count);
  shared.a.load(a.transposed_if(a.column_major()));
  if (b.data) shared.x.load(b.stack(first, count));
  if (pivots.data) shared.pivots.load(pivots.stack(first, count));
  finish_loads<32>();

  if (matrix < a.count()) {
    ThreadLU<T, N> lu(shared.a.at(matrix, n * n), n, a.column_major());
    bool in_range = true;
    if (pivots.data) {
      in_range = lu.adopt(shared.pivots.at(matrix, n), origin, n, a_batch.conj);
    } else {
      lu.factor(n);
    }
    const int zero = lu.first_zero_pivot(n);
    if (info && !(threadIdx.x & sharers - 1)) info.report(first + matrix, zero);

    T* const x = shared.x.at(matrix, n * columns);
    transposed ? solve_columns<true>(lu, x, n, columns, sharers, false, zero || !in_range)
               : solve_columns<false>(lu, x, n, columns, sharers, !b.data, zero || !in_range);
  }
  __syncwarp(); // Every solution is in shared memory.
  shared.x.store(x_batch.stack(first, count));
}
