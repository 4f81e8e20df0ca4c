// Copies the reflectors below the diagonal of H to V and zeroes the rest, a thread for each entry.
// One that is the identity becomes a column of zeros.
#include "core/entries.cuh"
#include "core/scaling.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    expand_reflectors(const T* h_data, Layout h_layout, const T* tau_data, Layout tau_layout,
                      T* v_data, Layout v_layout, Batch batch, int m, int k) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(m, k);
  if (matrix >= batch.count) return;
  T entry = from_real<T>(0);
  if (row > col && !is_zero(matrix_of(tau_data, tau_layout, batch, matrix, k, 1).at(col, 0))) {
    entry = matrix_of(h_data, h_layout, batch, matrix, m, k).at(row, col);
  }
  matrix_of(v_data, v_layout, batch, matrix, m, k).at(row, col) = entry;
}
