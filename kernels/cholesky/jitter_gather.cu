// Copies the lower triangle of each picked matrix, plus its jitter, to a dense batch. A thread for
// each entry.
#include "cholesky/picks.cuh"
#include "core/entries.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    jitter_gather(const T* a_data, Layout a_layout, const Pick* picks, const Real<T>* jitter,
                  T* dense, unsigned count, int n) {
  const auto [turn, row, col] = Entry::of_thread<WARPS>(n, n);
  if (turn >= count) return;
  const Pick pick = picks[turn];
  T entry = from_real<T>(0);
  if (col <= row) entry = pick.in(a_data, a_layout, n).at(row, col);
  if (col == row) entry = from_real<T>(real(entry) + jitter[pick.index]);
  dense[(1ll * turn * n + row) * n + col] = entry;
}
