// D = alpha S + beta C, where S is the sum of the `splits` parts of a product, in a fixed order.
// `parts` is dense. `c` is null when beta is 0, and may be `d`.
//
// Each entry has `sharers` threads, a power of two. They lie a stride apart in the block, so that
// neighbouring threads read neighbouring entries.
#include "core/grid.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    sum_parts(const T* parts, Batch<const T> c, Batch<T> d, T alpha, T beta, int splits,
              int sharers) {
  declare_tasks<kBlockThreads>();
  auto& sums = shared_memory<T[kBlockThreads]>();
  const unsigned stride = kBlockThreads / sharers, sharer = threadIdx.x / stride;
  const unsigned size = d.rows * d.cols, entry = blockIdx.x * stride + threadIdx.x % stride;
  const unsigned matrix = entry / size, place = entry % size;
  const bool exists = matrix < d.count;

  T total = from_real<T>(0);
#pragma unroll 1
  for (int first = sharer; exists && first < splits; first += 16 * sharers) {
    T terms[31]; // 16 loads in flight at once, and then the tree of their sums.
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int part = first + i * sharers;
      terms[i] = part < splits ? parts[(matrix * splits + part) * size + place] : T{};
    }
#pragma unroll
    for (int i = 0; i < 15; ++i) terms[16 + i] = terms[2 * i] + terms[2 * i + 1];
    total = total + terms[30];
  }
#pragma unroll 1
  for (int half = sharers / 2; half > 0; half /= 2) {
    if (sharer / half == 1) sums[threadIdx.x] = total;
    __syncthreads(); // The upper half has handed in its sums.
    if (sharer < half) total = total + sums[threadIdx.x + half * stride];
  }
  if (sharer > 0 || !exists) return;
  const int row = place / d.cols, col = place % d.cols;
  const T old = c.data ? c[matrix].at(row, col) : T{};
  d[matrix].at(row, col) = scaled(total, alpha) + scaled(old, beta);
}
