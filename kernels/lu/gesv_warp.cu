// Solves A X = B for order n <= N <= 32 and up to RHS columns, N lanes for each matrix. A lane has
// a row, or when there are many columns to solve, a column. The factors never leave shared memory.
// A null `b` is the identity. A warp never meets the other warps.
//
// With `pivots`, `a` holds the factors already, `transposed` as in lu/substitution.cuh.
#include "core/info.cuh"
#include "lu/substitution.cuh"
#include "lu/warp_lu.cuh"

template <class T, int N, int RHS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    gesv_warp(Batch<const T> a, Batch<const T> b, Batch<T> x_batch, Info info,
              Batch<const int> pivots, int origin, int transposed) {
  const int n = same(a.rows, a.cols, b.rows, x_batch.rows), columns = same(x_batch.cols, b.cols);
  constexpr int count = 32 / N;
  struct Shared {
    WarpLU<T, N> lu;
    Tile<T, RHS, 32> x; // Each row has one column of every matrix.
    ScaledDivisor<T> divisors[32];
    alignas(16) int swaps[32];
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const int lane = threadIdx.x % 32, matrix = lane / N, r = lane % N, own = lane - r;
  const unsigned first = first_of_warp<WARPS, count>();
  if (first >= same(a.count, b.count, x_batch.count)) return;
  const bool exists = first + matrix < a.count, inside = exists && r < n;
  const auto staged = [&](int matrix, int row, int col) -> auto& {
    return pack_at<1>(shared.x.row(col) + matrix * N + row);
  };

  if (b.data) {
    walk_pieces<32, 1>(b.stack(first, count), lane, [&](auto& entry, auto... place) {
      copy_async(&staged(place...), &entry, true);
    });
  }
  shared.lu.load(a.stack(first, count),
                 pivots.data); // Loading is much of a solve with given factors.
  bool in_range = true;
  if (pivots.data) {
    const unsigned partner = inside ? unsigned(pivots[first + matrix].at(r, 0)) - origin : r;
    in_range = !inside || partner < n;
    shared.swaps[lane] = in_range ? partner : r;
  }
  finish_loads<32>();
  const int place =
      pivots.data ? place_after_swaps(shared.swaps + own, n, r) : shared.lu.factor(n).place;

  const T pivot = shared.lu.pivot(n);
  const int failed = shared.lu.first_of(is_zero(pivot) || !in_range);
  if (info && r == 0 && exists) info.report(first + matrix, failed);
  const auto divisor = shared.divisors[lane] = ScaledDivisor<T>::of(failed ? T{} : pivot);

  // Sets entry `to` of each column to value(column, its number), and ends with a barrier.
  const auto move_row = [&](int to, auto value) {
#pragma unroll 1
    for (int column = 0; column < columns; ++column) {
      T* const x = shared.x.row(column) + own;
      const T entry = inside ? conj_if(value(x, column), a.conj) : T{};
      __syncwarp(); // Every lane has read its entry of this column.
      x[to] = entry;
    }
    __syncwarp();
  };
  move_row(transposed ? r : place,
           [&](T* x, int column) { return b.data ? x[r] : from_real<T>(r == column); });
  if (columns <= N / 8) {
    const T* const row = shared.lu.own_row(r);
#pragma unroll 1
    for (int column = 0; column < columns; ++column) {
      T& x = shared.x.row(column)[lane];
      const T y = substitute_across<false, N>(row, divisor, !transposed, x, n);
      x = substitute_across<true, N>(row, divisor, transposed, y, n);
    }
  } else {
    const auto row_of = [&](int top, int i) {
      return shared.lu.own_row(top) + shared.lu.staged.offset(i);
    };
#pragma unroll 1
    for (int column = r; column < columns; column += N) {
      T* const x = shared.x.row(column) + own;
      substitute_alone<false>(row_of, shared.divisors + own, !transposed, x, n);
      substitute_alone<true>(row_of, shared.divisors + own, transposed, x, n);
    }
  }
  __syncwarp(); // Every column is solved.
  if (transposed) move_row(r, [&](T* x, int) { return x[place]; });
  walk_pieces<32, 1>(x_batch.stack(first, count), lane,
                     [&](auto& entry, auto... place) { entry = staged(place...); });
}
