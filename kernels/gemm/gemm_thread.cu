// D = alpha A B + beta C for a D much smaller or thinner than a tile, a thread for each entry.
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
  T old = from_real<T>(0);
  if (c.data) old = c[matrix].at(row, col);
  // One running sum would lose accuracy as K grows, so each slice starts from zero.
  constexpr int slice = 64;
  const auto sum_of = [&](int begin, int end) {
    T sum = from_real<T>(0);
#pragma unroll 4
    for (int i = begin; i < end; ++i) {
      sum = mul_add(conj_if(a.at(row, i), a_batch.conj), conj_if(b.at(i, col), b_batch.conj), sum);
    }
    return sum;
  };
  T sum = sum_of(0, min(k, slice));
#pragma unroll 1
  for (int first = slice; first < k; first += slice) {
    sum = sum + sum_of(first, min(k, first + slice));
  }
  result = scaled(sum, alpha) + scaled(old, beta);
}
