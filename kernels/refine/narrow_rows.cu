// Rounds A to single precision, and gives each row's sum of sizes and sum of squares. A warp for
// each row.
#include "refine/precision.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    narrow_rows(Batch<const T> a_batch, Batch<Single<T>> single_batch, Batch<double> norms) {
  const unsigned task = first_of_warp<kBlockThreads / 32, 1>(), n = a_batch.rows;
  const unsigned matrix = task / n, row = task % n;
  if (matrix >= a_batch.count) return;
  const Window<const T> a = a_batch[matrix];
  const Window<Single<T>> single = single_batch[matrix];
  Lanes<32> warp;
  const complex128 sums = sum_of<complex128>(warp, 0, n, [&](int col, complex128 so_far) {
    const T entry = a.at(row, col);
    single.at(row, col) = narrowed(entry);
    const double square = abs_squared(entry);
    return so_far + complex128{kIsComplex<T> ? sqrt(square) : fabs(real(entry)), square};
  });
  if (warp.rank() == 0) norms[matrix].at(row, 0) = sums.re, norms[matrix].at(row, 1) = sums.im;
}
