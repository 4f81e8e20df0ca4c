// Copies the reflectors below the diagonal of H to V, and zeroes the rest. One that is the identity
// becomes a column of zeros.
#include "core/runs.cuh"
#include "core/scaling.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    expand_reflectors(const T* h_data, Layout h_layout, const T* tau_data, Layout tau_layout,
                      T* v_data, Layout v_layout, Batch batch, int m, int k) {
  fill_in_runs<WARPS>(v_data, v_layout, batch, m, k, [&](unsigned matrix) {
    const Window<const T> h = matrix_of(h_data, h_layout, batch, matrix, m, k);
    const Window<const T> tau = matrix_of(tau_data, tau_layout, batch, matrix, k, 1);
    return [=](int row, int col) {
      return row > col && !is_zero(tau.at(col, 0)) ? h.at(row, col) : from_real<T>(0);
    };
  });
}
