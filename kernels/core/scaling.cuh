// Sizes of numbers, and exact scaling by powers of two to keep their squares in range.
#pragma once
#include "core/scalar.cuh"

template <class R> constexpr R kEpsilon = sizeof(R) == 4 ? 0x1p-23 : 0x1p-52;
// The largest e for which 2^e and 2^-e are both normal.
template <class R> constexpr int kMaxExponent = sizeof(R) == 4 ? 126 : 1022;

template <class R> __forceinline__ R infinity() { return __uint_as_float(0x7f800000u); }

template <class T> __forceinline__ T not_a_number() {
  const Real<T> nan = __uint_as_float(0x7fc00000u);
  return from_real<T>(1) * nan;
}

template <class T> __forceinline__ bool is_zero(T x) { return real(x) == 0 && imag(x) == 0; }

// |re| + |im|, the size that LAPACK compares.
template <class T> __forceinline__ Real<T> abs_sum(T x) {
  if constexpr (kIsComplex<T>) return fabs(x.re) + fabs(x.im);
  return fabs(real(x));
}

// The larger of |re| and |im|. NaN counts as infinite, so that no maximum loses it.
template <class T> __forceinline__ Real<T> magnitude(T x) {
  const auto size = [](Real<T> part) { return fmin(fabs(part), infinity<Real<T>>()); };
  return kIsComplex<T> ? fmax(size(real(x)), size(imag(x))) : size(real(x));
}

template <class T> __forceinline__ Real<T> abs_squared(T x) {
  return kIsComplex<T> ? fma(real(x), real(x), imag(x) * imag(x)) : real(x) * real(x);
}

// A running sum that carries each rounding error into the next term.
template <class R> struct CompensatedSum {
  R value = 0, lost = 0;

  __forceinline__ void add(R term) {
    const R before = value;
    term += lost, value += term, lost = term - (value - before);
  }
};

template <class R> __forceinline__ int clamp_exponent(int e) {
  return max(-kMaxExponent<R>, min(e, kMaxExponent<R>));
}

// floor(log2 |x|), clamped.
__forceinline__ int exponent_of(float x) {
  return clamp_exponent<float>(int(__float_as_uint(x) >> 23 & 0xff) - 127);
}
__forceinline__ int exponent_of(double x) {
  return clamp_exponent<double>((__double2hiint(x) >> 20 & 0x7ff) - 1023);
}

template <class R> __forceinline__ R power_of_two(int e) {
  if constexpr (sizeof(R) == 4) {
    return __uint_as_float(unsigned(e + 127) << 23);
  } else {
    return __hiloint2double((e + 1023) << 20, 0);
  }
}

// The power of two that takes `size` to between 1 and 4, or a subnormal to at least epsilon.
template <class R> __forceinline__ R normalizer(R size) {
  return power_of_two<R>(-exponent_of(size));
}

template <class R> __forceinline__ Complex<R> operator/(Complex<R> x, R y) {
  return {x.re / y, x.im / y};
}

// x / y, with nothing out of range on the way. y / y is exactly 1, which multiplying by a
// reciprocal does not give, so equal rows cancel exactly.
template <class T> __forceinline__ T quotient(T x, T y) {
  if constexpr (kIsComplex<T>) {
    const Real<T> scale = normalizer(magnitude(y)) * Real<T>(0.125); // Leaves |y| below 1.
    x = x * scale, y = y * scale;
    return T{fma(x.re, y.re, x.im * y.im), x.im * y.re - x.re * y.im} / abs_squared(y);
  } else {
    return x / y;
  }
}
