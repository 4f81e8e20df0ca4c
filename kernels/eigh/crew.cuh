// The 2^shift neighbouring lanes that share one eigenvalue. How many is chosen for each launch,
// since they shorten a few matrices' work and only add to that of many.
#pragma once
#include "core/scalar.cuh"

struct Crew {
  int shift;

  __forceinline__ int size() const { return 1 << shift; }
  __forceinline__ int rank() const { return threadIdx.x & size() - 1; }
  // Its place in the block, and that of its warp's first.
  __forceinline__ int index() const { return threadIdx.x >> shift; }
  __forceinline__ int first_in_warp() const { return (threadIdx.x & ~31) >> shift; }

  // Calls visit(i) for this lane's share of [0, count), in order.
  template <class Visit> __forceinline__ void share(int count, Visit visit) const {
    int i = rank();
#pragma unroll 2
    for (int left = (count + size() - 1 - i) >> shift; left > 0; --left, i += size()) visit(i);
  }

  // All 32 lanes call these, and those of a crew get the same bits.
  template <class... V> __forceinline__ void add_up(V&... values) const {
#pragma unroll 1
    for (int other = size() / 2; other > 0; other /= 2) {
      ((values += shuffle<32>(values, threadIdx.x ^ other)), ...);
    }
  }
  template <class V> __forceinline__ void multiply_up(V& value) const {
#pragma unroll 1
    for (int other = size() / 2; other > 0; other /= 2) {
      value *= shuffle<32>(value, threadIdx.x ^ other);
    }
  }
  __forceinline__ int count(bool vote) const {
    const unsigned votes = __ballot_sync(kWholeWarp, vote) >> (threadIdx.x % 32 - rank());
    return __popc(votes << (32 - size()));
  }
};
