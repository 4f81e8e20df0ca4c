// Decides each matrix's rank from its singular values, which lack their exponent, and finds
// Y = S^+ C. The rows of C past the rank become zeros too, if C is not Y. A thread for each entry
// of Y, or for each singular value if there is no Y.
//
// A value counts if it is above `atol` and above `rtol` times the largest. `factors` multiplies
// both, for each matrix. The rank of a matrix that failed is -1, and its Y is NaN. Every result is
// optional.
#include "core/grid.cuh"
#include "core/info.cuh"
#include "svd/exponents.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    divide_by_values(Batch<const Real<T>> s_batch, Batch<const int> exponents, double rtol,
                     double atol, Batch<const double> factors, Batch<T> c, Batch<T> y,
                     Batch<Real<T>> values, int* rank, long long* long_rank, Info info) {
  using R = Real<T>;
  const int n = s_batch.rows;
  const auto [matrix, row, col] = Entry::of_thread(max(n, 1), max(y.cols, 1));
  if (matrix >= s_batch.count) return;
  const Window<const R> s = s_batch[matrix];
  const int exponent = n ? exponents[matrix].at(0, 0) : 0;
  const R first = n ? s.at(0, 0) : 0;
  const double factor = factors.data ? factors[matrix].at(0, 0) : 1;
  const bool failed = first != first || factor != factor;
  rtol *= fmax(factor, 0.0), atol *= fmax(factor, 0.0);
  const auto counts = [&](int i) {
    if (i >= n) return false;
    const double value = s.at(i, 0);
    return value > rtol * first && value > Power<double>(-exponent).times(atol);
  };

  const bool kept = counts(row);
  if (y.data) {
    T& entry = c[matrix].at(row, col);
    const T quotient = failed ? not_a_number<T>() : kept ? entry / s.at(row, 0) : from_real<T>(0);
    if (!kept) entry = from_real<T>(0);
    y[matrix].at(row, col) = quotient;
  }
  if (col > 0) return;
  if (values.data) values[matrix].at(row, 0) = Power<R>(exponent).times(s.at(row, 0));
  if (kept ? !counts(row + 1) : row == 0) {
    const int found = failed ? -1 : kept ? row + 1 : 0;
    if (rank) rank[matrix] = found;
    if (long_rank) long_rank[matrix] = found;
    if (info) info.report(matrix, failed);
  }
}
