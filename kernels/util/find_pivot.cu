// info = the 1-based index of the first zero on each diagonal, or with `nan` of the first NaN; 0
// if there is none. `lanes` lanes for each matrix.
#include "core/diagonal.cuh"
#include "core/scaling.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    find_pivot(const T* a_data, Layout a_layout, int* info, Batch batch, int n, int lanes,
               int nan) {
  const unsigned matrix = (blockIdx.x * 32 * WARPS + threadIdx.x) / lanes;
  const bool exists = matrix < batch.count;
  const auto index_if_bad = [&](T entry, int k) {
    return (nan ? isnan(real(entry)) : is_zero(entry)) ? k : n;
  };
  const int first =
      reduce_diagonal(matrix_of(a_data, a_layout, batch, matrix, n, n), exists ? n : 0, lanes, n,
                      index_if_bad, [](int x, int y) { return min(x, y); });
  if (exists && threadIdx.x % lanes == 0) info[matrix] = first < n ? first + 1 : 0;
}
