// Completes a block of k reflectors, a thread for each entry of the lower triangular S: it puts
// 1 / conj(tau) on the diagonal of S, and 1 on that of V. A reflector that is the identity gets a
// row of the identity in S, and keeps its zero column in V.
#include "core/grid.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    finish_reflectors(Batch<const T> tau_batch, Batch<T> s, Batch<T> v) {
  const auto [matrix, row, col] = Entry::of_thread(s.rows, s.rows);
  if (matrix >= tau_batch.count) return;
  const T tau = tau_batch[matrix].at(row, 0);
  T& entry = s[matrix].at(row, col);
  if (is_zero(tau)) {
    entry = from_real<T>(row == col);
  } else if (row == col) {
    entry = quotient(from_real<T>(1), conj(tau));
    v[matrix].at(row, row) = from_real<T>(1);
  }
}
