// For kernels with a thread for each entry of a batch of matrices.
#pragma once
#include "core/view.cuh"

struct Entry {
  unsigned matrix, row, col;

  template <int WARPS> static __forceinline__ Entry of_thread(int rows, int cols) {
    const unsigned long long entry = blockIdx.x * (32ull * WARPS) + threadIdx.x,
                             line = entry / cols;
    return {unsigned(line / rows), unsigned(line % rows), unsigned(entry % cols)};
  }
};
