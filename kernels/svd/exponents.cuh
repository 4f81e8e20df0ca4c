// A matrix is worked on as 2^-e A, with entries near 1, and its exponent e is put back at the end.
#pragma once
#include "core/scaling.cuh"

// Over each group of `lanes` lanes, a power of two. All 32 lanes call it.
template <class R, class Combine> __forceinline__ R across(int lanes, R value, Combine combine) {
  for (int other = lanes / 2; other > 0; other /= 2) {
    value = combine(value, shuffle<32>(value, threadIdx.x ^ other));
  }
  return value;
}

// floor(log2 size), for subnormals too; 0 for zero.
template <class R> __forceinline__ int full_exponent(R size) {
  return size == 0 ? 0 : exponent_of(size) + exponent_of(size * normalizer(size));
}

// Multiplies by 2^e, which need not be representable. Only the result can be out of range.
template <class R> struct Power {
  R first, second, third;

  __forceinline__ explicit Power(int e) {
    const int most = clamp_exponent<R>(e), more = clamp_exponent<R>(e - most);
    first = power_of_two<R>(clamp_exponent<R>(e - most - more));
    second = power_of_two<R>(more), third = power_of_two<R>(most);
  }
  template <class T> __forceinline__ T times(T x) const { return x * first * second * third; }
};
