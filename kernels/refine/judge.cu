// Decides from the residual R = B - A X whether each pending matrix has converged, and replaces the
// last correction by R, in single precision, for the next step. A block for each matrix.
#include "refine/precision.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    judge(Batch<const T> r_batch, Batch<const T> x_batch, Batch<const double> norms_batch,
          Batch<Single<T>> single_batch, int* iterations, int step, int last_step) {
  auto& block = shared_memory<Block<kBlockThreads>>();
  const unsigned matrix = blockIdx.x;
  if (step && iterations[matrix] != kPending) return;
  const int n = r_batch.rows;
  const Window<const T> r = r_batch[matrix], x = x_batch[matrix];
  const Window<const double> norms = norms_batch[matrix];
  const Window<Single<T>> single = single_batch[matrix];

  const double a_norm = largest_of(block, 0, n, [&](int i) { return magnitude(norms.at(i, 0)); });
  const double a_squares =
      sum_of<double>(block, 0, n, [&](int i, double sum) { return sum + norms.at(i, 1); });
  constexpr double eps = kEpsilon<double>, largest_single = 0x1.fffffep127, least_single = 0x1p-126;
  bool converged = true, hopeless = a_norm > largest_single;
#pragma unroll 1
  for (int col = 0; col < r.cols; ++col) {
    const double dx_norm = largest_of(
        block, 0, n, [&](int i) { return fmax(0.0, double(abs_sum(single.at(i, col)))); });
    double r_norm = 0, x_norm = 0;
    int underflows = 0;
    const complex128 squares = sum_of<complex128>(block, 0, n, [&](int i, complex128 so_far) {
      const T left = r.at(i, col), found = x.at(i, col);
      // So small a residual may be what underflow in single precision leaves: its own, that of dX
      // times the row of A, or that of A times dX. No correction can be trusted to remove it.
      const double least = least_single * fmax(1.0, norms.at(i, 0)) * fmax(1.0, dx_norm);
      underflows |= !is_zero(left) && abs_sum(left) < least;
      single.at(i, col) = narrowed(left);
      r_norm = fmax(r_norm, magnitude(abs_sum(left))), x_norm = fmax(x_norm, abs_sum(found));
      return so_far + complex128{abs_squared(left), abs_squared(found)};
    });
    r_norm = block.largest(r_norm), x_norm = block.largest(x_norm);
    hopeless |= block.largest(underflows) || r_norm > largest_single;
    // The first test is dsgesv's. It loosens with n, so the second holds the backward error.
    converged &= r_norm <= x_norm * a_norm * (eps / 2) * sqrt(double(n));
    converged &= squares.re <= 16 * eps * eps * a_squares * squares.im;
    // A badly scaled matrix passes both while X still has the rounding of the last correction.
    converged &= r_norm == 0 || dx_norm <= 0x1p-29 * x_norm;
  }
  if (threadIdx.x == 0) {
    const int unconverged = step == last_step ? kGivenUp : kPending;
    iterations[matrix] = hopeless ? kGivenUp : converged ? step : unconverged;
  }
}
