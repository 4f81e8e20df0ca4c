// Checks each column of each R, with `lanes` lanes for each matrix. `info` gets the 1-based place
// of the first that fails, or 0; `rank` -1, or n.
//
// A column's diagonal entry must be above `rtol` times the largest. Or, given the norms of the
// columns of R^-1 as a row, its own must be below 1 / `rtol`.
#include "core/diagonal.cuh"
#include "core/info.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    require_full_rank(Batch<const T> r_batch, Batch<const T> norms, double rtol, int* rank,
                      Info info, int lanes) {
  using R = Real<T>;
  const unsigned matrix = task_of_thread() / lanes;
  const bool present = matrix < r_batch.count;
  const Window<const T> r = r_batch[present ? matrix : 0];
  const int n = present ? r.rows : 0;
  const R largest = reduce_diagonal(
      r, n, lanes, R(0), [](T entry, int) { return magnitude(entry); },
      [](R x, R y) { return fmax(x, y); });
  const auto passes = [&](T entry, int k) {
    return norms.data ? rtol * real(norms[matrix].at(0, k)) < 1 : magnitude(entry) > rtol * largest;
  };
  const int first = reduce_diagonal(
      r, n, lanes, n, [&](T entry, int k) { return passes(entry, k) ? n : k; },
      [](int x, int y) { return min(x, y); });
  if (!present || threadIdx.x % lanes) return;
  rank[matrix] = first < n ? -1 : n;
  if (info) info.report(matrix, first < n ? first + 1 : 0);
}
