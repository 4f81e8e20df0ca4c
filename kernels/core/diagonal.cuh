// For kernels that reduce each matrix's diagonal with a group of `lanes` lanes, a power of two.
#pragma once
#include "core/grid.cuh"

// Folds term(entry, index) over the diagonal with `combine`. All 32 lanes call it, those without a
// matrix with n = 0, and every lane of a group gets its result.
template <class T, class Value, class Term, class Combine>
__forceinline__ Value reduce_diagonal(const Window<const T>& a, int n, int lanes, Value value,
                                      Term term, Combine combine) {
#pragma unroll 2
  for (int k = threadIdx.x % lanes; k < n; k += lanes) value = combine(value, term(a.at(k, k), k));
  for (int other = lanes / 2; other > 0; other /= 2) {
    value = combine(value, shuffle<32>(value, threadIdx.x ^ other));
  }
  return value;
}

template <class T, class Term>
__forceinline__ double sum_diagonal(const Window<const T>& a, int n, int lanes, Term term) {
  return reduce_diagonal(
      a, n, lanes, 0.0, [&](T entry, int) { return term(entry); },
      [](double x, double y) { return x + y; });
}
