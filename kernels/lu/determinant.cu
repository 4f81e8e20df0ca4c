// What Determinant::store writes, from LU factors and their pivots. `lanes` lanes for each matrix.
#include "core/view.cuh"
#include "lu/pivoting.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    determinant(const T* lu_data, Layout lu_layout, const int* pivot_data, Layout pivot_layout,
                T* values, Real<T>* logarithms, Batch batch, int n, int lanes) {
  const unsigned matrix = (blockIdx.x * 32 * WARPS + threadIdx.x) / lanes;
  const bool exists = matrix < batch.count;
  const Window<const T> lu = matrix_of(lu_data, lu_layout, batch, matrix, n, n);
  const Window<const int> pivots = matrix_of(pivot_data, pivot_layout, batch, matrix, n, 1);
  auto product = Determinant<T>::of(from_real<T>(1));
#pragma unroll 2
  for (int k = threadIdx.x % lanes; exists && k < n; k += lanes) {
    product = product * product.of(lu.at(k, k), pivots.at(k, 0) != k);
  }
  product = product.across(lanes);
  if (exists && threadIdx.x % lanes == 0) product.store(values, logarithms, matrix);
}
