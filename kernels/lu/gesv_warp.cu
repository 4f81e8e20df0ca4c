// Solves A X = B for order n <= N <= 32 and up to RHS columns, N lanes for each matrix. A lane has
// a row, or when there are many columns to solve, a column. The factors never leave shared memory.
// A null `b` is the identity. A warp never meets the other warps.
#include "core/info.cuh"
#include "core/rhs.cuh"
#include "lu/warp_lu.cuh"

// Lane r holds row r of the factors and of one column. Every lane of the warp calls it.
template <class T, int N>
__forceinline__ T solve_across_lanes(const T (&row)[N], ScaledDivisor<T> diagonal, T x, int n) {
  const int r = threadIdx.x % N;
#pragma unroll
  for (int j = 0; j < N - 1; ++j) {
    const T solved = shuffle<N>(x, j);
    if (r > j) x = mul_add(-row[j], solved, x);
  }
#pragma unroll
  for (int j = N - 1; j > 0; --j) {
    const T solved = shuffle<N>(diagonal.divide(x), j);
    if (r < j && j < n) x = mul_add(-row[j], solved, x);
  }
  return diagonal.divide(x);
}

// One lane solves with L, or with U if BACKWARD, for its own column x(0), x(1), ..., eight rows at
// a time. The factors are zero outside n x n.
template <bool BACKWARD, class T, int N, class Column>
__forceinline__ void solve_in_lane(Column x, WarpLU<T, N>& lu, const ScaledDivisor<T>* diagonal,
                                   int n) {
  const int last = (n - 1) / 8 * 8;
  const auto fetch = [&](T(&values)[8], int first) {
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = first + i < n ? x(first + i) : from_real<T>(0);
  };
#pragma unroll 1
  for (int done = 0; done <= last; done += 8) {
    const int top = BACKWARD ? last - done : done;
    T part[8], row[8];
    fetch(part, top);
#pragma unroll 1
    for (int earlier = 0; earlier < done; earlier += 8) {
      const int left = BACKWARD ? last - earlier : earlier;
      T solved[8];
      fetch(solved, left);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        read_row(row, lu.own_row(top + i) + left);
#pragma unroll
        for (int k = 0; k < 8; ++k) part[i] = mul_add(-row[k], solved[k], part[i]);
      }
    }
#pragma unroll
    for (int turn = 0; turn < 8; ++turn) {
      const int i = BACKWARD ? 7 - turn : turn;
      if (top + i >= n) continue;
      read_row(row, lu.own_row(top + i) + top);
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        if (BACKWARD ? k > i : k < i) part[i] = mul_add(-row[k], part[k], part[i]);
      }
      if (BACKWARD) part[i] = diagonal[top + i].divide(part[i]);
      x(top + i) = part[i];
    }
  }
}

template <class T, int N, int RHS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    gesv_warp(Batch<const T> a, Batch<const T> b, Batch<T> x_batch, Info info) {
  const int n = same(a.rows, a.cols, b.rows, x_batch.rows), columns = same(x_batch.cols, b.cols);
  constexpr int count = 32 / N;
  struct Shared {
    WarpLU<T, N> lu;
    RightHandSides<T, count, N, RHS> x;
    ScaledDivisor<T> diagonal[count][N];
    int sources[count][N]; // The row of A, and so of B, that each place holds.
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32, matrix = lane / N, r = lane % N;
  const unsigned first = first_of_warp<WARPS, count>();
  if (first >= same(a.count, b.count, x_batch.count)) return;

  const auto x_row = shared.x.rows(n, columns);
  shared.lu.load(a.stack(first, count));
  if (b.data) {
    load_rows<32>(x_row, b.stack(first, count).by_element(), Triangle::whole(), lane);
  }
  finish_loads<32>();

  const bool exists = first + matrix < a.count;
  shared.sources[matrix][shared.lu.factor(n).place] = r;
  const T pivot = r < n ? shared.lu.own_row(r)[r] : from_real<T>(1);
  const unsigned zeros = __ballot_sync(kWholeWarp, is_zero(pivot));
  const int failed = __ffs(zeros >> (lane - r) & kWholeWarp >> (32 - N));
  if (info && r == 0 && exists) info.report(first + matrix, failed);
  shared.diagonal[matrix][r] = ScaledDivisor<T>::of(failed ? from_real<T>(0) : pivot);
  __syncwarp(); // The sources and the divisors are ready.

  const auto permuted = [&](int row, int column) {
    if (row >= n || !exists) return from_real<T>(0);
    const int source = shared.sources[matrix][row];
    return b.data ? x_row(matrix, source)[column] : from_real<T>(source == column);
  };
  T line[N];
  if (columns <= N / 8) {
    read_row(line, shared.lu.own_row(r));
#pragma unroll 1
    for (int column = 0; column < columns; ++column) {
      const T x = solve_across_lanes(line, shared.diagonal[matrix][r], permuted(r, column), n);
      __syncwarp(); // Every lane has read its entry of this column.
      if (r < n) x_row(matrix, r)[column] = x;
    }
  } else {
#pragma unroll 1
    for (int column = r; column < columns; column += N) {
#pragma unroll
      for (int i = 0; i < N; ++i) line[i] = permuted(i, column);
      const auto x = [&](int i) -> T& { return x_row(matrix, i)[column]; };
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (i < n) x(i) = line[i];
      }
      solve_in_lane<false>(x, shared.lu, shared.diagonal[matrix], n);
      solve_in_lane<true>(x, shared.lu, shared.diagonal[matrix], n);
    }
  }
  __syncwarp(); // Every solution is in shared memory.
  store_rows<32>(x_batch.stack(first, count).by_element(), x_row, Triangle::whole(), lane);
}
