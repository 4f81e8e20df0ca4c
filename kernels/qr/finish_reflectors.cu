// Completes a block of k reflectors, a thread for each row of the lower triangular S: it puts
// 1 / conj(tau) on the diagonal of S, and 1 on that of V. A reflector that is the identity gets a
// row of the identity in S, and keeps its zero column in V.
#include "core/grid.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    finish_reflectors(Batch<const T> tau_batch, Batch<T> s, Batch<T> v) {
  const auto [matrix, row, _] = Entry::of_thread(s.rows, 1);
  if (matrix >= tau_batch.count) return;
  const T tau = tau_batch[matrix].at(row, 0);
  const Window<T> triangle = s[matrix];
  if (is_zero(tau)) {
#pragma unroll 1
    for (int col = 0; col < s.rows; ++col) triangle.at(row, col) = from_real<T>(row == col);
  } else {
    triangle.at(row, row) = quotient(from_real<T>(1), conj(tau));
    v[matrix].at(row, row) = from_real<T>(1);
  }
}
