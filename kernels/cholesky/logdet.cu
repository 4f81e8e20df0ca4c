// log det(L L^H) = 2 sum log |L[k, k]|, summed in double precision. `lanes` lanes for each matrix.
#include "core/diagonal.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    logdet(const T* l_data, Layout l_layout, Real<T>* result, Batch batch, int n, int lanes) {
  const unsigned matrix = (blockIdx.x * 32 * WARPS + threadIdx.x) / lanes;
  const bool exists = matrix < batch.count;
  const auto log_of_square = [](T entry) {
    const double re = fabs(double(real(entry))), im = fabs(double(imag(entry)));
    if (im == 0) return 2 * log(re);
    const double major = re > im ? re : im, ratio = (re > im ? im : re) / major;
    return 2 * log(major) + log(fma(ratio, ratio, 1.0));
  };
  const double sum = sum_diagonal(matrix_of(l_data, l_layout, batch, matrix, n, n), exists ? n : 0,
                                  lanes, log_of_square);
  if (exists && threadIdx.x % lanes == 0) result[matrix] = sum;
}
