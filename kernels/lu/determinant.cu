// What Determinant::store writes, from LU factors and their pivots. `lanes` lanes for each matrix.
#include "core/grid.cuh"
#include "lu/pivoting.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    determinant(Batch<const T> lu_batch, Batch<const int> pivot_batch, T* values,
                Real<T>* logarithms, int lanes) {
  const unsigned matrix = task_of_thread() / lanes;
  const bool exists = matrix < lu_batch.count;
  const Window<const T> lu = lu_batch[matrix];
  const Window<const int> pivots = pivot_batch[matrix];
  auto product = Determinant<T>::of(from_real<T>(1));
#pragma unroll 2
  for (int k = threadIdx.x % lanes; exists && k < lu.rows; k += lanes) {
    product = product * product.of(lu.at(k, k), pivots.at(k, 0) != k);
  }
  product = product.across(lanes);
  if (exists && threadIdx.x % lanes == 0) product.store(values, logarithms, matrix);
}
