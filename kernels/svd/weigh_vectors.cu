// W = D V, with zeros past the rank, for the matrices that have a null space (svd/units.cuh). Any
// rows of W below those of V get a 1 for each such column, so that W has full rank for its QR,
// which skips no matrix. A thread for each row.
#include "svd/units.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    weigh_vectors(Batch<const float> s, double rtol, Batch<const T> v_batch,
                  Batch<const float> scales, Batch<Double<T>> w_batch) {
  const Entry own = Entry::of_thread(w_batch.rows, 1);
  if (own.matrix >= s.count) return;
  const Spectrum spectrum{s[own.matrix], rtol};
  const int row = own.row, n = v_batch.rows;
  const bool needed = spectrum.has_null_space(n);
  if (!needed && w_batch.rows == n) return;
  const Window<const T> v = v_batch[own.matrix];
  const Window<Double<T>> w = w_batch[own.matrix];
  const float scale = row < n ? scales[own.matrix].at(row, 0) : 0;
  for (int col = 0; col < w.cols; ++col) {
    const bool kept = needed && spectrum.keeps(col);
    const T padding = from_real<T>(!kept && row == n + col);
    w.at(row, col) = to_double(kept && row < n ? v.at(row, col) * scale : padding);
  }
}
