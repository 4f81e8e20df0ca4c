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
  constexpr double eps = kEpsilon<double>, largest_single = 0x1.fffffep127;
  bool converged = true, hopeless = a_norm > largest_single;
#pragma unroll 1
  for (int col = 0; col < r.cols; ++col) {
    double r_norm = 0, x_norm = 0, dx_norm = 0;
    const complex128 squares = sum_of<complex128>(block, 0, n, [&](int i, complex128 so_far) {
      const T left = r.at(i, col), found = x.at(i, col);
      dx_norm = fmax(dx_norm, double(abs_sum(single.at(i, col))));
      single.at(i, col) = narrowed(left);
      r_norm = fmax(r_norm, magnitude(abs_sum(left))), x_norm = fmax(x_norm, abs_sum(found));
      return so_far + complex128{abs_squared(left), abs_squared(found)};
    });
    r_norm = block.largest(r_norm), x_norm = block.largest(x_norm),
    dx_norm = block.largest(dx_norm);
    hopeless |= r_norm > largest_single;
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
