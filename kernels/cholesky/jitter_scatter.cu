// Copies a dense batch of factors to the picked places of another. A thread for each entry.
#include "cholesky/picks.cuh"
#include "core/entries.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    jitter_scatter(T* l_data, Layout l_layout, const Pick* picks, const T* dense, unsigned count,
                   int n) {
  const auto [turn, row, col] = Entry::of_thread<WARPS>(n, n);
  if (turn >= count) return;
  const Pick place{picks[turn].index * n * n};
  place.in(l_data, l_layout, n).at(row, col) = dense[(1ll * turn * n + row) * n + col];
}
