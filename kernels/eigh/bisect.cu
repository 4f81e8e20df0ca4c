// The eigenvalues of real tridiagonal matrices, divided by `scales`, a thread for each.
//
// It counts the negative pivots of T - x I, and bisects on the bits of x: at most 64 steps reach
// neighbouring numbers, and the results come out in order. Entries are below 2^13.
#include "core/grid.cuh"
#include "core/scaling.cuh"

// Numbers in the order of their signed keys.
template <class R> __forceinline__ R number_of(long long key) {
  const R size = sizeof(R) == 4 ? __int_as_float(llabs(key)) : __longlong_as_double(llabs(key));
  return key < 0 ? -size : size;
}

template <class R>
__global__ void __launch_bounds__(kBlockThreads)
    bisect(const R* band_data, const R* scales, R* values, unsigned count, int n) {
  const auto [matrix, k, col] = Entry::of_thread(n, 1);
  if (matrix >= count) return;
  const R *const d = band_data + 2ll * matrix * n, *const e = d + n;
  long long high = sizeof(R) == 4 ? __float_as_int(0x1p13f) : __double_as_longlong(0x1p13);
  long long low = -high;
  while (low + 1 < high) {
    const long long middle = (low >> 1) + (high >> 1) + (low & high & 1);
    const R x = number_of<R>(middle);
    R pivot = 1, squared = 0;
    unsigned below = 0;
#pragma unroll 2
    for (int i = 0; i < n; ++i) {
      // A zero pivot must be +0, so that it and the infinite one after it count once.
      pivot = (d[i] - x) - (squared == 0 ? 0 : squared / pivot) + R(0);
      below += pivot < 0;
      if (i + 1 < n) squared = e[i] * e[i];
    }
    low = below <= k ? middle : low;
    high = below <= k ? high : middle;
  }
  values[1ll * matrix * n + k] = number_of<R>(low) / scales[matrix];
}
