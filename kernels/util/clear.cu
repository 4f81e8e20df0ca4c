// Zeroes `count` words, a thread for each.
template <int WARPS>
__global__ void __launch_bounds__(32 * WARPS) clear(unsigned* words, unsigned count) {
  const unsigned index = blockIdx.x * 32 * WARPS + threadIdx.x;
  if (index < count) words[index] = 0;
}
