// Roots of pivots and division by them. A bad pivot turns into NaN, which then spreads to
// everything computed from it, so no kernel branches on failure.
#pragma once
#include "core/ptx.cuh"
#include "core/scalar.cuh"

// 1 / sqrt(x) to half an ulp and a little; NaN unless x is finite and positive. This is the
// critical path of every factorization, and far shorter than a square root and then a division.
__forceinline__ float inverse_root(float x) {
  const float r = rsqrt_estimate(x), root = x * r;
  // 1 - x r^2, with the rounding error of x r put back.
  const float e = fma(-fma(x, r, -root), r, fma(-root, r, 1.0f));
  return fma(0.5f * r, e, r);
}

__forceinline__ double inverse_root(double x) {
  const bool subnormal = __double2hiint(x) < 0x00100000;
  if (subnormal) x *= 0x1p108;
  // The estimate's low word is zero, so its square is exact.
  const double r = rsqrt_estimate(x), e = fma(-x, r * r, 1.0);
  const double unscaled = r * (subnormal ? 0x1p54 : 1.0);
  return fma(fma(e, 0.375, 0.5), e * unscaled, unscaled);
}

// sqrt(x), given r = inverse_root(x).
template <class R> __forceinline__ R root_from_inverse(R x, R r) {
  const R root = x * r;
  return fma(fma(-root, root, x), R(0.5) * r, root);
}

// Divides by a diagonal entry of a Cholesky factor: real, and far from overflow and underflow.
template <class T> struct RootDivisor {
  Real<T> inverse;

  static __forceinline__ RootDivisor of(T diagonal) { return {1 / real(diagonal)}; }
  __forceinline__ T divide(T x) const { return x * inverse; }
};

// Divides by any diagonal entry; by zero gives NaN. Both sides are first scaled by a power of two,
// since the reciprocal of a very small or very large entry is not representable.
template <class T> struct ScaledDivisor {
  using R = Real<T>;
  T inverse, scale; // The scale is real; as a T it leaves the struct no padding.

  static __forceinline__ ScaledDivisor of(T diagonal) {
    constexpr R big = sizeof(R) == 4 ? 0x1p64 : 0x1p512;
    const R size = fmax(fabs(real(diagonal)), fabs(imag(diagonal)));
    const R scale = size < 1 / big ? big : size > big ? 1 / big : 1;
    const R nan = __uint_as_float(0x7fc00000u);
    return {reciprocal(diagonal * scale), from_real<T>(size == 0 ? nan : scale)};
  }
  __forceinline__ T divide(T x) const { return x * real(scale) * inverse; }

  static __forceinline__ T reciprocal(T d) {
    if constexpr (kIsComplex<T>) {
      // Smith's method, which never squares an entry.
      const bool wide = fabs(d.re) >= fabs(d.im);
      const R major = wide ? d.re : d.im, minor = wide ? d.im : d.re;
      const R ratio = minor / major, r = 1 / fma(minor, ratio, major);
      return wide ? T{r, -ratio * r} : T{ratio * r, -r};
    } else {
      return 1 / d;
    }
  }
};
