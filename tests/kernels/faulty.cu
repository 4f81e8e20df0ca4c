// Two warps that each commit the fault named by the template argument, on 64 words.
#include "core/ptx.cuh"

enum Fault {
  none,
  global_bounds,
  shared_bounds,
  global_alignment,
  shared_alignment,
  global_uninitialised,
  shared_uninitialised,
  write_after_read,
  non_coherent,
  divergent_barrier,
  unknown_instruction,
  unknown_register,
  too_much_shared
};

template <Fault FAULT>
__global__ void __launch_bounds__(64) faulty(const int* input, int* output, int one) {
  int* shared = shared_memory<int[FAULT == too_much_shared ? 60000 : FAULT == none ? 13000 : 64]>();
  const int i = threadIdx.x;
  const auto nudged = [&](auto* p) { return decltype(p)((char*)p + one); };

  int value = input[FAULT == global_bounds ? i + one : i];
  if (FAULT == global_alignment) value += *nudged(input);
  if (FAULT == global_uninitialised) value += output[i];
  if (FAULT != shared_uninitialised || i != one)
    shared[FAULT == shared_bounds ? i + one : i] = value;
  if (FAULT != divergent_barrier || i != one) __syncthreads();
  value = FAULT == shared_alignment ? *nudged(shared) : shared[63 - i];
  if (FAULT == write_after_read) shared[i] = 0;
  if (FAULT == unknown_instruction) value = __sinf(value);
  if (FAULT == unknown_register) value += gridDim.x;
  output[i] = value;
  if (FAULT == non_coherent) {
    __syncthreads();
    output[i] = __ldg(output + shared[i]);
  }
}
