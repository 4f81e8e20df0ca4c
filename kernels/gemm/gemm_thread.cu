// D = alpha A B + beta C for matrices much smaller than a tile, a thread for each entry of D.
// Neighbouring threads share their operands through L1. The arguments are as in gemm.cu.
#include "core/grid.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    gemm_thread(Batch<const T> a_batch, Batch<const T> b_batch, Batch<const T> c, Batch<T> d,
                T alpha, T beta, int uplo) {
  const int m = d.rows, n = d.cols, k = a_batch.cols;
  const unsigned entry = task_of_thread<32 * WARPS>();
  const unsigned matrix = entry / n / m, row = entry / n % m, col = entry % n;
  if (matrix >= a_batch.count) return;
  T& result = d[matrix].at(row, col);
  if (!Triangle{uplo, 0}.has(row, col)) {
    result = from_real<T>(0);
    return;
  }

  const Window<const T> a = a_batch[matrix], b = b_batch[matrix];
  T sum = from_real<T>(0), old = sum;
  if (c.data) old = c[matrix].at(row, col);
#pragma unroll 4
  for (int i = 0; i < k; ++i) {
    sum = mul_add(conj_if(a.at(row, i), a_batch.conj), conj_if(b.at(i, col), b_batch.conj), sum);
  }
  result = scaled(sum, alpha) + scaled(old, beta);
}
