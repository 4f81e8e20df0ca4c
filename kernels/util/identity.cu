// Sets each matrix to ones on its diagonal and zeros elsewhere, a thread for each run of entries
// down a column.
#include "core/grid.cuh"

template <class T> __global__ void __launch_bounds__(kBlockThreads) identity(Batch<T> a) {
  fill_in_runs(a,
               [](unsigned) { return [](int row, int col) { return from_real<T>(row == col); }; });
}
