// jitter = scale * mean(diag A) for the `count` matrices at `indices`. `lanes` lanes for each.
#include "cholesky/jitter.cuh"
#include "core/diagonal.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    jitter_amount(Batch<const T> a, const MatrixIndex* indices, Real<T>* jitter, unsigned count,
                  int lanes, double scale) {
  const int n = a.rows;
  const unsigned turn = task_of_thread() / lanes;
  const MatrixIndex index = indices[min(turn, count - 1)];
  const double mean = sum_diagonal(a.window(index.offset), n, lanes,
                                   [&](T entry) { return double(real(entry)) / n; });
  // No jitter can mend a matrix without a finite, positive mean, and 0 keeps its true pivot.
  if (turn < count && threadIdx.x % lanes == 0)
    jitter[index.flat] = mean > 0 && isfinite(mean) ? scale * mean : 0;
}
