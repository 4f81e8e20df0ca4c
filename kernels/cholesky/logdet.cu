// log det(L L^H) = 2 sum log |L[k, k]|, summed in double precision. `lanes` lanes for each matrix.
#include "core/diagonal.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    logdet(Batch<const T> l, Real<T>* result, int lanes) {
  const unsigned matrix = task_of_thread() / lanes;
  const bool exists = matrix < l.count;
  const auto log_of_square = [](T entry) {
    const double re = fabs(double(real(entry))), im = fabs(double(imag(entry)));
    if (im == 0) return 2 * log(re);
    const double major = re > im ? re : im, ratio = (re > im ? im : re) / major;
    return 2 * log(major) + log(fma(ratio, ratio, 1.0));
  };
  const double sum = sum_diagonal(l[matrix], exists ? l.rows : 0, lanes, log_of_square);
  if (exists && threadIdx.x % lanes == 0) result[matrix] = sum;
}
