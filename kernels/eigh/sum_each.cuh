// Several sums over a warp, for little more than the shuffles of one each.
#pragma once
#include "core/team.cuh"

// The warp's sum of terms[lane / (32 / COUNT)]. Each step halves the sums that a lane carries.
template <int COUNT, int LANES = 32, class T> __forceinline__ T sum_each(T* terms) {
  if constexpr (COUNT == 1) {
    return Lanes<LANES>::sum(terms[0]);
  } else {
    const bool high = threadIdx.x & LANES / 2;
#pragma unroll
    for (int k = 0; k < COUNT / 2; ++k) {
      const T first = terms[k], second = terms[k + COUNT / 2];
      terms[k] =
          (high ? second : first) + shuffle<32>(high ? first : second, threadIdx.x ^ LANES / 2);
    }
    return sum_each<COUNT / 2, LANES / 2>(terms);
  }
}
