// The eigenvalues of real tridiagonal matrices, divided by `scales`, a crew of lanes for each.
//
// It counts the negative pivots of T - x I, and searches the bits of x from the highest: that
// reaches neighbouring numbers, and the results come out in order. A crew of 2^b lanes finds b bits
// in a step. The count never falls as x rises, so every crew gives the same result.
#include "core/grid.cuh"
#include "core/scaling.cuh"
#include "eigh/crew.cuh"

// Numbers in the order of their keys, cut off at 2^14, which no eigenvalue reaches.
template <class R> __forceinline__ R number_of(unsigned long long key) {
  constexpr unsigned long long zero = 1ull << (8 * sizeof(R) - 1);
  const long long bits = key < zero ? zero - key : key - zero;
  const R size = sizeof(R) == 4 ? __int_as_float(bits) : __longlong_as_double(bits);
  const R cut = fmin(size, R(0x1p14));
  return key < zero ? -cut : cut;
}

// How many eigenvalues are below x.
template <class R> __forceinline__ unsigned count_below(R x, const R* d, const R* e, int n) {
  // A zero pivot must be +0, so that it and the infinite one after it count once.
  R pivot = d[0] - x + R(0);
  unsigned below = pivot < 0;
  const auto next = [&](R diagonal, R beside) {
    const R squared = beside * beside;
    pivot = (diagonal - x) - (squared == 0 ? 0 : squared / pivot) + R(0);
    below += pivot < 0;
  };
  // No load moves past a division's branches, so those of a run come first.
  constexpr int run = 8;
  int i = 1;
#pragma unroll 1
  for (; i + run <= n; i += run) {
    R diagonal[run], beside[run];
#pragma unroll
    for (int k = 0; k < run; ++k) diagonal[k] = d[i + k], beside[k] = e[i + k - 1];
#pragma unroll
    for (int k = 0; k < run; ++k) next(diagonal[k], beside[k]);
  }
#pragma unroll 1
  for (; i < n; ++i) next(d[i], e[i - 1]);
  return below;
}

template <class R>
__global__ void __launch_bounds__(kBlockThreads)
    bisect(const R* band_data, const R* scales, R* values, unsigned count, int n, int crew_shift) {
  const Crew crew{crew_shift};
  const auto [own, k, lane] = Entry::of_thread(n, crew.size());
  if (__ballot_sync(kWholeWarp, own < count) == 0) return;
  const unsigned matrix = min(own, count - 1);
  const R* const d = band_data + 2ll * matrix * n;
  unsigned long long key = 0;
#pragma unroll 1
  for (int open = 8 * sizeof(R); open > 0;) {
    const int bits = min(max(crew.shift, 1), open);
    open -= bits;
    const R x = number_of<R>(key + ((lane + 1ull) << open));
    const bool passed = count_below(x, d, d + n, n) <= k && lane + 1 < 1u << bits;
    key += static_cast<unsigned long long>(crew.count(passed)) << open;
  }
  if (own < count && lane == 0) values[1ll * matrix * n + k] = number_of<R>(key) / scales[matrix];
}
