// One warp runs one mma on the registers that it is given: eight for each operand of each lane.
#include "core/ptx.cuh"

template <class T, class Sum>
__global__ void __launch_bounds__(32) mma_probe(const T* a, const T* b, Sum* accumulator) {
  a += 8 * threadIdx.x, b += 8 * threadIdx.x, accumulator += 8 * threadIdx.x;
  Sum d[4] = {accumulator[0], accumulator[1], accumulator[2], accumulator[3]};
  if constexpr (Sum(0.5) == 0) {
    mma_int8(d, {a[0], a[1], a[2], a[3]}, {b[0], b[1]});
  } else if constexpr (sizeof(T) == 4) {
    mma(d, a[0], a[1], a[2], a[3], b[0], b[1]);
  } else {
    mma(d, a[0], a[1], b[0]);
  }
  for (int i = 0; i < 4; ++i) accumulator[i] = d[i];
}
