// X = 2^(b - a) X in place, where a is the exponent that was taken out of A, and b that of a column
// of B; a thread for each run of entries. Where `rank` is negative, X becomes NaN. All three are
// optional.
#include "core/grid.cuh"
#include "svd/exponents.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    restore_exponent(Batch<T> x_batch, Batch<const int> a, Batch<const int> b, const int* rank) {
  fill_in_runs(x_batch, [&](unsigned matrix) {
    const Window<T> x = x_batch[matrix];
    const int of_a = a.data ? a[matrix].at(0, 0) : 0;
    const Window<const int> of_b = b[b.data ? matrix : 0];
    const bool failed = rank && rank[matrix] < 0;
    return [=](int row, int col) {
      const Power<Real<T>> scale((b.data ? of_b.at(0, min(col, b.cols - 1)) : 0) - of_a);
      return failed ? not_a_number<T>() : scale.times(x.at(row, col));
    };
  });
}
