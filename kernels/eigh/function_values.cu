// f(w) for each matrix's eigenvalues, which ascend. `lanes` lanes for each matrix. If one is NaN or
// outside the domain, or its value overflows, `info` is 1 and that value is NaN.
#include "core/diagonal.cuh"
#include "core/info.cuh"
#include "core/scaling.cuh"

enum Function : int { kSqrt, kLog, kExp, kPower };

// From 2^52 on, a double has no fraction.
__forceinline__ bool is_whole(double x) {
  return fabs(x) >= 0x1p52 || fabs(x) + 0x1p52 - 0x1p52 == fabs(x);
}

// exp(p log x) would lose |p log x| units in the last place, so the exponent of x is taken out.
__forceinline__ double power(double x, double p) {
  constexpr double root_2 = 1.4142135623730951, log_2 = 0.6931471805599453;
  if (p == 0) return 1;
  if (x == 0) return p > 0 ? 0 : infinity<double>();
  const double sign = x > 0 || is_whole(p / 2) ? 1 : is_whole(p) ? -1 : not_a_number<double>();
  const int e = exponent_of(fabs(x) * root_2), whole = fmax(-2044.0, fmin(p * e, 2044.0));
  const double mantissa = fabs(x) * power_of_two<double>(-e);
  const double rest = exp(fma(p, log(mantissa), fma(p, double(e), double(-whole)) * log_2));
  return sign * rest * power_of_two<double>(whole / 2) * power_of_two<double>(whole - whole / 2);
}

template <class R>
__global__ void __launch_bounds__(kBlockThreads)
    function_values(Batch<const R> w_batch, Batch<R> f_batch, Info info, int lanes, int function,
                    double p) {
  const unsigned matrix = task_of_thread() / lanes;
  const int n = matrix < w_batch.count ? w_batch.rows : 0;
  const Window<const R> w = w_batch[matrix];
  const bool is_root = function == kSqrt || (function == kPower && p > 0 && !is_whole(p));
  // How far below zero rounding may put an eigenvalue of a semidefinite matrix.
  const R slack = n && is_root ? 8 * sqrt(R(n)) * kEpsilon<R> * w.at(n - 1, 0) : 0;
  int failed = 0;
#pragma unroll 1
  for (int k = threadIdx.x % lanes; k < n; k += lanes) {
    R x = w.at(k, 0), y;
    if (x < 0 && x >= -slack) x = 0;
    if (function == kSqrt) {
      y = sqrt(x);
    } else {
      y = function == kLog ? log(double(x)) : function == kExp ? exp(double(x)) : power(x, p);
    }
    const bool good = fabs(x) < infinity<R>() && fabs(y) < infinity<R>();
    f_batch[matrix].at(k, 0) = good ? y : not_a_number<R>();
    failed |= !good;
  }
  for (int other = lanes / 2; other > 0; other /= 2) {
    failed |= shuffle<32>(failed, threadIdx.x ^ other);
  }
  if (info && n && threadIdx.x % lanes == 0) info.report(matrix, failed);
}
