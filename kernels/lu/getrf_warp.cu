// LU of matrices of order n <= N <= 32, N lanes for each.
//
// It writes the factors and pivots, or if `lu` is null only what Determinant::store does.
#include "lu/warp_lu.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    getrf_warp(const T* a_data, Layout a_layout, T* lu_data, Layout lu_layout, int* pivots,
               T* values, Real<T>* logarithms, Batch batch, int n) {
  constexpr int N = Shape::kRows, count = 32 / N, per_block = Shape::kWarps * count;
  struct Shared {
    WarpLU<T, N> warps[Shape::kWarps];
    T mantissas[per_block];
    int exponents[per_block];
  };
  Shared& shared = shared_memory<Shared>();
  WarpLU<T, N>& lu = shared.warps[threadIdx.x / 32];
  const int r = threadIdx.x % N, slot = threadIdx.x / N;
  const unsigned start = blockIdx.x * per_block, first = start + threadIdx.x / 32 * count;

  if (first < batch.count) {
    lu.load(stack_of(a_data, a_layout, batch, first, count, n));
    finish_loads<32>();
    const int pivot = lu.factor(n).pivot;
    if (lu_data) {
      store_rows<32>(stack_of(lu_data, lu_layout, batch, first, count, n), lu.rows(),
                     Triangle::whole(), threadIdx.x % 32);
      if (r < n && start + slot < batch.count) pivots[(start + slot) * n + r] = pivot;
    } else {
      const T entry = r < n ? lu.own_row(r)[r] : from_real<T>(1);
      const auto product = Determinant<T>::of(entry, pivot != r).across(N);
      if (r == 0)
        shared.mantissas[slot] = product.mantissa, shared.exponents[slot] = product.exponent;
    }
  }
  if (lu_data) return;

  __syncthreads(); // The block's products are ready for one warp to finish and write together.
  if (threadIdx.x < per_block && start + threadIdx.x < batch.count) {
    Determinant<T>{shared.mantissas[threadIdx.x], shared.exponents[threadIdx.x]}.store(
        values, logarithms, start + threadIdx.x);
  }
}
