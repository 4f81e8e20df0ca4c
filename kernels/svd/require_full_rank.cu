// Checks the diagonal of each R against `rtol` times its largest entry, with `lanes` lanes for each
// matrix. `info` gets the 1-based place of the first that is not above it, or 0; `rank` -1, or n.
#include "core/diagonal.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    require_full_rank(Batch<const T> r_batch, double rtol, int* rank, int* info, int lanes) {
  using R = Real<T>;
  const unsigned matrix = task_of_thread() / lanes;
  const bool present = matrix < r_batch.count;
  const Window<const T> r = r_batch[present ? matrix : 0];
  const int n = present ? r.rows : 0;
  const R largest = reduce_diagonal(
      r, n, lanes, R(0), [](T entry, int) { return magnitude(entry); },
      [](R x, R y) { return fmax(x, y); });
  const int first = reduce_diagonal(
      r, n, lanes, n, [&](T entry, int k) { return magnitude(entry) > rtol * largest ? n : k; },
      [](int x, int y) { return min(x, y); });
  if (!present || threadIdx.x % lanes) return;
  rank[matrix] = first < n ? -1 : n;
  if (info) info[matrix] = first < n ? first + 1 : 0;
}
