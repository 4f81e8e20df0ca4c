// D = alpha A B + beta C for matrices much smaller than a tile, a thread for each entry of D.
// Neighbouring threads share their operands through L1. The arguments are those of gemm.cu.
#include "core/tiling.cuh"
#include "core/view.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    gemm_thread(const T* a_data, Layout a_layout, const T* b_data, Layout b_layout, const T* c_data,
                Layout c_layout, T* d_data, Layout d_layout, Batch batch, int m, int n, int k,
                T alpha, T beta, int side) {
  const unsigned entry = blockIdx.x * Shape::kThreads + threadIdx.x;
  const unsigned matrix = entry / n / m, row = entry / n % m, col = entry % n;
  if (matrix >= batch.count) return;
  T& result = matrix_of(d_data, d_layout, batch, matrix, m, n).at(row, col);
  if (!Triangle{side, 0}.has(row, col)) {
    result = from_real<T>(0);
    return;
  }

  const Window<const T> a = matrix_of(a_data, a_layout, batch, matrix, m, k);
  const Window<const T> b = matrix_of(b_data, b_layout, batch, matrix, k, n);
  T sum = from_real<T>(0), old = sum;
  if (c_data) old = matrix_of(c_data, c_layout, batch, matrix, m, n).at(row, col);
#pragma unroll 4
  for (int i = 0; i < k; ++i) {
    sum = mul_add(conj_if(a.at(row, i), a_layout.conj), conj_if(b.at(i, col), b_layout.conj), sum);
  }
  result = scaled(sum, alpha) + scaled(old, beta);
}
