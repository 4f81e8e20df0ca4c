// Puts 1 / tau on the diagonal of each S, or 1 where tau is 0, a thread for each.
#include "core/entries.cuh"
#include "core/scaling.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    invert_tau(const T* tau_data, Layout tau_layout, T* s_data, Layout s_layout, Batch batch,
               int k) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(k, 1);
  if (matrix >= batch.count) return;
  const T tau = matrix_of(tau_data, tau_layout, batch, matrix, k, 1).at(row, 0);
  const T one = from_real<T>(1);
  matrix_of(s_data, s_layout, batch, matrix, k, k).at(row, row) =
      is_zero(tau) ? one : quotient(one, tau);
}
