// LU of matrices of order n <= N <= 32, N lanes for each, with a row in each lane.
//
// It writes the factors, pivots and `info`, or if `lu` is null only what Determinant::store does.
#include "core/info.cuh"
#include "lu/warp_lu.cuh"

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    getrf_warp(Batch<const T> a, Batch<T> lu_batch, int* pivots, int origin, Info info, T* values,
               Real<T>* logarithms) {
  const int n = same(a.rows, a.cols, lu_batch.rows, lu_batch.cols);
  constexpr int count = 32 / N, per_block = WARPS * count;
  declare_tasks<per_block>();
  struct Shared {
    WarpLU<T, N> warps[WARPS];
    T mantissas[per_block];
    int exponents[per_block];
  };
  Shared& shared = shared_memory<Shared>();
  WarpLU<T, N>& lu = shared.warps[threadIdx.x / 32];
  const int r = threadIdx.x % N, slot = threadIdx.x / N;
  const unsigned start = blockIdx.x * per_block, first = start + threadIdx.x / 32 * count;

  if (first < a.count) {
    lu.load(a.stack(first, count));
    finish_loads<32>();
    const int pivot = lu.factor(n).pivot;
    if (lu_batch.data) {
      lu.store(lu_batch.stack(first, count));
      if (r < n && start + slot < a.count) pivots[(start + slot) * n + r] = origin + pivot;
      if (info) {
        const int failed = lu.first_of(is_zero(lu.pivot(n)));
        if (r == 0 && start + slot < a.count) info.report(start + slot, failed);
      }
    } else {
      const auto product = Determinant<T>::of(lu.pivot(n), pivot != r).across(N);
      if (r == 0)
        shared.mantissas[slot] = product.mantissa, shared.exponents[slot] = product.exponent;
    }
  }
  if (lu_batch.data) return;

  __syncthreads(); // The block's products are ready for one warp to finish and write together.
  if (threadIdx.x < per_block && start + threadIdx.x < a.count) {
    Determinant<T>{shared.mantissas[threadIdx.x], shared.exponents[threadIdx.x]}.store(
        values, logarithms, start + threadIdx.x);
  }
}
