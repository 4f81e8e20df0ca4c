// jitter = scale * mean(diag A) for each picked matrix. `lanes` lanes for each.
#include "cholesky/picks.cuh"
#include "core/diagonal.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    jitter_amount(const T* a_data, Layout a_layout, const Pick* picks, Real<T>* jitter,
                  unsigned count, int n, int lanes, double scale) {
  const unsigned turn = (blockIdx.x * 32 * WARPS + threadIdx.x) / lanes;
  const Pick pick = picks[min(turn, count - 1)];
  const double mean = sum_diagonal(pick.in(a_data, a_layout, n), n, lanes,
                                   [&](T entry) { return double(real(entry)) / n; });
  // No jitter can mend a matrix without a finite, positive mean, and 0 keeps its true pivot.
  if (turn < count && threadIdx.x % lanes == 0)
    jitter[pick.index] = mean > 0 && isfinite(mean) ? scale * mean : 0;
}
