// Completes a block of k reflectors, a thread for each entry of the lower triangular S: it puts
// 1 / conj(tau) on the diagonal of S, and 1 on that of V. A reflector that is the identity gets a
// row of the identity in S, and keeps its zero column in V.
#include "core/entries.cuh"
#include "core/scaling.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    finish_reflectors(const T* tau_data, Layout tau_layout, T* s_data, Layout s_layout, T* v_data,
                      Layout v_layout, Batch batch, int k) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(k, k);
  if (matrix >= batch.count) return;
  const T tau = matrix_of(tau_data, tau_layout, batch, matrix, k, 1).at(row, 0);
  T& entry = matrix_of(s_data, s_layout, batch, matrix, k, k).at(row, col);
  if (is_zero(tau)) {
    entry = from_real<T>(row == col);
  } else if (row == col) {
    entry = quotient(from_real<T>(1), conj(tau));
    matrix_of(v_data, v_layout, batch, matrix, k, k).at(row, row) = from_real<T>(1);
  }
}
