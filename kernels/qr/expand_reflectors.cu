// Copies the reflectors below the diagonal of H to V, and zeroes the rest. One that is the identity
// becomes a column of zeros. A thread for each run of entries down a column.
#include "core/grid.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    expand_reflectors(Batch<const T> h_batch, Batch<const T> tau_batch, Batch<T> v) {
  fill_in_runs(v, [&](unsigned matrix) {
    const Window<const T> h = h_batch[matrix], tau = tau_batch[matrix];
    return [=](int row, int col) {
      return row > col && !is_zero(tau.at(col, 0)) ? h.at(row, col) : from_real<T>(0);
    };
  });
}
