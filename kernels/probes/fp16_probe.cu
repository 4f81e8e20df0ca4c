// Rounds the values to FP16 and widens them again, a thread for each pair.
#include "core/ptx.cuh"

__global__ void __launch_bounds__(32) fp16_probe(float* values) {
  values += 2 * (blockIdx.x * 32 + threadIdx.x);
  const HalfPair pair = HalfPair::nearest(values[0], values[1]);
  values[0] = pair[0], values[1] = pair[1];
}
