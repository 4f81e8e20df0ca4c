// X[i, :] = B[source[i], :], or NaN for a negative source, a thread for each entry. A null `b` is
// the identity.
#include "core/grid.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    gather_rows(Batch<const T> b, Batch<const int> sources, Batch<T> x) {
  const auto [matrix, row, col] = Entry::of_thread(x.rows, x.cols);
  if (matrix >= x.count) return;
  const int source = sources[matrix].at(row, 0);
  T entry = source < 0 ? not_a_number<T>() : from_real<T>(source == col);
  if (b.data && source >= 0) {
    entry = b[matrix].at(source, col);
  }
  x[matrix].at(row, col) = entry;
}
