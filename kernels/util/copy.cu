// Copies matrices, or with `uplo` -1 their upper triangles and zeros. A thread for each run of
// entries down a column. `from` may be `to`.
#include "core/grid.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    copy(Batch<const T> from_batch, Batch<T> to, int uplo) {
  fill_in_runs(to, [&](unsigned matrix) {
    const Window<const T> from = from_batch[matrix];
    return [=](int row, int col) {
      return Triangle{uplo, 0}.has(row, col) ? from.at(row, col) : from_real<T>(0);
    };
  });
}
