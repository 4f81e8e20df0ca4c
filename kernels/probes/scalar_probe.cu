// Row f of `results` is function f of each of the `count` values, a thread for each.
#include "core/pivot.cuh"

template <class T>
__global__ void __launch_bounds__(32) scalar_probe(const T* values, T* results, int count) {
  const int i = blockIdx.x * 32 + threadIdx.x;
  const T x = values[i], inverse = inverse_root(x);
  results[i] = rsqrt_estimate(x);
  results[count + i] = inverse;
  results[2 * count + i] = root_from_inverse(x, inverse);
  results[3 * count + i] = round_to_tf32(x);
  results[4 * count + i] = shuffle<8>(x, 3);
}
