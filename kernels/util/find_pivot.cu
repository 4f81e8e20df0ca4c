// info = the 1-based index of the first zero on each diagonal, or with `nan` of the first NaN; 0
// if there is none. `lanes` lanes for each matrix.
#include "core/diagonal.cuh"
#include "core/info.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    find_pivot(Batch<const T> a, Info info, int lanes, int nan) {
  const int n = a.rows;
  const unsigned matrix = task_of_thread() / lanes;
  const bool exists = matrix < a.count;
  const auto index_if_bad = [&](T entry, int k) {
    return (nan ? isnan(real(entry)) : is_zero(entry)) ? k : n;
  };
  const int first = reduce_diagonal(a[matrix], exists ? n : 0, lanes, n, index_if_bad,
                                    [](int x, int y) { return min(x, y); });
  if (exists && threadIdx.x % lanes == 0) info.report(matrix, first < n ? first + 1 : 0);
}
