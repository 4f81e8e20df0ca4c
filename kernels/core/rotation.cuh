// Jacobi rotations J = [[c, s], [-conj(s), c]], with c real and at least sqrt(1/2).
#pragma once
#include "core/pivot.cuh"
#include "core/scaling.cuh"

// With tau = s / (1 + c), the form x - s (y + tau x) stays closer to unitary than c x - s y.
template <class T> struct alignas(2 * sizeof(T) < 16 ? 2 * sizeof(T) : 16) Rotation {
  using R = Real<T>;
  T s, tau;

  static __forceinline__ Rotation identity() { return {from_real<T>(0), from_real<T>(0)}; }

  // J^H [[p, entry], [conj(entry), q]] J = diag(p - shift, q + shift), where gap = q - p.
  // The squares of `entry` and `gap` must not overflow, nor that of `entry` underflow to zero.
  static __forceinline__ Rotation diagonalizing(T entry, R gap, R& shift) {
    const R half_gap = gap / 2;
    const R squared = abs_squared(entry), root = sqrt(fma(half_gap, half_gap, squared));
    const R inverse = 1 / (half_gap < 0 ? half_gap - root : half_gap + root);
    shift = squared * inverse;
    const R c = inverse_root(fma(shift, inverse, R(1)));
    const T s = entry * inverse * c;
    return {s, s * (1 / (1 + c))};
  }

  // [x, y] = [x, y] J
  __forceinline__ void apply(T& x, T& y) const {
    const T second = mul_add(s, mul_add(-conj(tau), y, x), y);
    x = mul_add(-conj(s), mul_add(tau, x, y), x);
    y = second;
  }

  __forceinline__ void apply_and_swap(T& x, T& y) const {
    apply(x, y);
    const T first = x;
    x = y, y = first;
  }
};
