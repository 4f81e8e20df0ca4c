// info = the 1-based index of the first zero on each diagonal, or 0. A warp for each matrix.
#include "core/view.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    zero_pivot(const T* a_data, Layout a_layout, int* info, Batch batch, int n) {
  const unsigned matrix = blockIdx.x * WARPS + threadIdx.x / 32;
  if (matrix >= batch.count) return;
  const Window<const T> a = matrix_of(a_data, a_layout, batch, matrix, n, n);
  // Backwards and without an early exit, so that the loads do not wait for one another.
  int first = n;
#pragma unroll 4
  for (int k = n - 1 - int(threadIdx.x % 32); k >= 0; k -= 32) {
    const T entry = a.at(k, k);
    if (real(entry) == 0 && imag(entry) == 0) first = k;
  }
#pragma unroll
  for (int other = 16; other > 0; other /= 2) {
    first = min(first, shuffle<32>(first, threadIdx.x ^ other));
  }
  if (threadIdx.x % 32 == 0) info[matrix] = first < n ? first + 1 : 0;
}
