// alpha A / norm + beta B, a thread for each run of entries down a column. B and the norm are
// optional, and a norm of zero counts as 1. Either operand may be `to`, if it is read as it lies.
#include "core/grid.cuh"
#include "svd/stored.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    combine(Batch<T> to, Batch<const T> a_batch, Batch<const T> b_batch, Batch<const T> norms,
            Real<T> alpha, Real<T> beta, int stored) {
  fill_in_runs(to, [&](unsigned matrix) {
    const Window<const T> a = a_batch[matrix], b = b_batch[b_batch.data ? matrix : 0];
    const Real<T> norm = norms.data ? real(norms[matrix].at(0, 0)) : 1;
    const Real<T> factor = norm == 0 ? alpha : alpha / norm;
    const bool conjugated = b_batch.conj;
    return [=](int row, int col) {
      const T term = stored_entry(a, stored, row, col) * factor;
      return b.data ? term + conj_if(b.at(row, col), conjugated) * beta : term;
    };
  });
}
