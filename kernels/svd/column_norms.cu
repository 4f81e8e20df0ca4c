// The norms of the columns of each R, in runs of `run` rows; `lanes` lanes take each run.
//
// With `partial`, each run's norm goes there, for a second launch. Otherwise there is one run, and
// `squares` gets the square of 2^e times its norm, with the column's own e, or NaN where `rank` is
// negative.
#include "core/grid.cuh"
#include "svd/exponents.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    column_norms(Batch<const T> r_batch, Batch<T> partial, Batch<Real<T>> squares,
                 const int* exponents, const int* rank, int run, int lanes) {
  using R = Real<T>;
  const auto [matrix, part, place] = Entry::of_thread(max(partial.rows, 1) * r_batch.cols, lanes);
  const int col = part % r_batch.cols, top = part / r_batch.cols * run;
  const bool present = matrix < r_batch.count;
  const Window<const T> r = r_batch[present ? matrix : 0];
  const int end = present ? min(r.rows, top + run) : 0;

  // A residual can be far smaller than B, whose exponent it lacks.
  R largest = 0;
#pragma unroll 4
  for (int row = top + place; row < end; row += lanes) {
    largest = fmax(largest, magnitude(r.at(row, col)));
  }
  const int own = exponent_of(across(lanes, largest, [](R x, R y) { return fmax(x, y); }));
  CompensatedSum<R> sum;
#pragma unroll 4
  for (int row = top + place; row < end; row += lanes) {
    sum.add(abs_squared(r.at(row, col) * power_of_two<R>(-own)));
  }
  const R total = across(lanes, sum.value, [](R x, R y) { return x + y; });
  if (!present || place) return;
  if (partial.data) {
    partial[matrix].at(top / run, col) = from_real<T>(sqrt(total) * power_of_two<R>(own));
  } else {
    const Power<R> scale(2 * (own + exponents[1ll * matrix * r.cols + col]));
    squares[matrix].at(col, 0) = rank[matrix] < 0 ? not_a_number<R>() : scale.times(total);
  }
}
