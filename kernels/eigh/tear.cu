// Cuts real tridiagonal matrices of order n into dense leaves of order `leaf`, which lie one under
// another in `rows` rows, a thread for each entry. Each cut takes |e| from the diagonal on both of
// its sides, so that a term of rank one puts it back. Rows and columns past n are zero.
#include "core/grid.cuh"

template <class R>
__global__ void __launch_bounds__(kBlockThreads)
    tear(const R* band_data, R* leaves, unsigned count, int n, int rows, int leaf) {
  const auto [matrix, i, col] = Entry::of_thread(rows, leaf);
  if (matrix >= count) return;
  const R *const d = band_data + 2ll * matrix * n, *const e = d + n;
  const int j = i - i % leaf + col;
  R entry = 0;
  if (i < n && j < n && (i == j + 1 || j == i + 1)) entry = e[min(int(i), j)];
  if (i < n && i == j) {
    entry = d[i];
    if (col == 0 && i > 0) entry -= fabs(e[i - 1]);
    if (col == leaf - 1 && i + 1 < n) entry -= fabs(e[i]);
  }
  leaves[(1ll * matrix * rows + i) * leaf + col] = entry;
}
