// Stores two registers that only the grid's first `setters` threads have set.
#include "core/ptx.cuh"

__global__ void __launch_bounds__(64) unset(float* floats, double* doubles, int setters) {
  const int thread = 64 * blockIdx.x + threadIdx.x;
  float x;
  double y;
  asm volatile("" : "=f"(x), "=d"(y)); // Or the compiler would choose their values itself.
  if (thread < setters) x = y = 1, pin(x);
  floats[thread] = x, doubles[thread] = y;
}
