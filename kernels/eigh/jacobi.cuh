// When the Jacobi kernels rotate, for a matrix that is scaled to entries near 1.
#pragma once
#include "core/rotation.cuh"

// Relative to its own diagonal entries, which resolves eigenvalues down to eps^2 |A|.
template <class T> __forceinline__ bool matters(T entry, Real<T> diagonal, Real<T> other_diagonal) {
  constexpr Real<T> unit = kEpsilon<Real<T>> * kEpsilon<Real<T>>;
  return abs_squared(entry) > unit / 16 * fmax(fabs(diagonal * other_diagonal), unit);
}
