// Cuts real tridiagonal matrices of order n into dense leaves of order `leaf`, which lie one under
// another in `rows` rows, a thread for each entry. Each cut takes |e| from the diagonal on both of
// its sides, so that a term of rank one puts it back. Past n a leaf has only a diagonal,
// so large that its own eigenvalues come first.
#include "core/grid.cuh"

// At least as large as any eigenvalue of the last leaf, which starts at `top`.
template <class R> __forceinline__ R above_spectrum(const R* d, const R* e, int top, int n) {
  R largest = 0;
#pragma unroll 1
  for (int i = top; i < n; ++i) largest = fmax(largest, fmax(fabs(d[i]), fabs(e[i - 1])));
  return 4 * largest;
}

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
  if (i >= n && i == j) entry = above_spectrum(d, e, j - col, n);
  leaves[(1ll * matrix * rows + i) * leaf + col] = entry;
}
