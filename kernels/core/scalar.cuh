// Arithmetic on the four dtypes. Kernels are compiled with --fmad=false, so every fused
// multiply-add is written out and the emulator rounds exactly as the card does.
#pragma once

template <class R> struct alignas(2 * sizeof(R)) Complex {
  R re, im;
};

using float32 = float;
using float64 = double;
using complex64 = Complex<float>;
using complex128 = Complex<double>;

template <class T> struct RealOf {
  using Type = T;
};
template <class R> struct RealOf<Complex<R>> {
  using Type = R;
};
template <class T> using Real = typename RealOf<T>::Type;
template <class T> constexpr bool kIsComplex = sizeof(T) != sizeof(Real<T>);

constexpr unsigned kWholeWarp = 0xffffffffu;

// Elements in 16 bytes, the widest access.
template <class T> constexpr int kPack = 16 / sizeof(T);

// N neighbouring elements, moved by one instruction.
template <class T, int N = kPack<T>> struct alignas(N * sizeof(T)) Pack {
  T at[N];
};

template <int N, class T> __forceinline__ Pack<T, N>& pack_at(T* first) {
  return *reinterpret_cast<Pack<T, N>*>(first);
}
template <int N, class T> __forceinline__ const Pack<T, N>& pack_at(const T* first) {
  return *reinterpret_cast<const Pack<T, N>*>(first);
}

template <class T> __forceinline__ T from_real(Real<T> x) { return T{x}; }

template <class R> __forceinline__ R real(R x) { return x; }
template <class R> __forceinline__ R real(Complex<R> x) { return x.re; }
template <class R> __forceinline__ R imag(R) { return 0; }
template <class R> __forceinline__ R imag(Complex<R> x) { return x.im; }

template <class R> __forceinline__ Complex<R> operator-(Complex<R> x) { return {-x.re, -x.im}; }
template <class R> __forceinline__ Complex<R> operator+(Complex<R> x, Complex<R> y) {
  return {x.re + y.re, x.im + y.im};
}
template <class R> __forceinline__ Complex<R> operator-(Complex<R> x, Complex<R> y) {
  return {x.re - y.re, x.im - y.im};
}
template <class R> __forceinline__ Complex<R> operator*(Complex<R> x, R y) {
  return {x.re * y, x.im * y};
}
template <class R> __forceinline__ Complex<R> operator*(Complex<R> x, Complex<R> y) {
  return {fma(x.re, y.re, -(x.im * y.im)), fma(x.re, y.im, x.im * y.re)};
}

// x y + z
template <class R> __forceinline__ R mul_add(R x, R y, R z) { return fma(x, y, z); }
template <class R> __forceinline__ Complex<R> mul_add(Complex<R> x, Complex<R> y, Complex<R> z) {
  return {fma(-x.im, y.im, fma(x.re, y.re, z.re)), fma(x.im, y.re, fma(x.re, y.im, z.im))};
}

// z - |x|^2
template <class T> __forceinline__ Real<T> minus_norm(Real<T> z, T x) {
  z = fma(-real(x), real(x), z);
  if constexpr (kIsComplex<T>) z = fma(-x.im, x.im, z);
  return z;
}

// A real factor stays real, so that 1 * Inf does not gain a NaN imaginary part.
template <class T> __forceinline__ T scaled(T x, T factor) {
  return imag(factor) == 0 ? x * real(factor) : x * factor;
}

template <class R> __forceinline__ R conj(R x) { return x; }
template <class R> __forceinline__ Complex<R> conj(Complex<R> x) { return {x.re, -x.im}; }

// One integer instruction, so conjugation can be a run-time choice in the innermost loops.
template <class R> __forceinline__ R conj_if(R x, bool) { return x; }
__forceinline__ complex64 conj_if(complex64 x, bool flip) {
  return {x.re, __uint_as_float(__float_as_uint(x.im) ^ (unsigned(flip) << 31))};
}
__forceinline__ complex128 conj_if(complex128 x, bool flip) {
  return {x.re,
          __hiloint2double(__double2hiint(x.im) ^ (unsigned(flip) << 31), __double2loint(x.im))};
}

// x of lane `source` in this lane's group of GROUP lanes.
template <int GROUP, class T> __forceinline__ T shuffle(T x, int source) {
  if constexpr (kIsComplex<T>) {
    return {shuffle<GROUP>(x.re, source), shuffle<GROUP>(x.im, source)};
  } else {
    return __shfl_sync(kWholeWarp, x, source, GROUP);
  }
}

__forceinline__ constexpr int ceil_div(int x, int y) { return (x + y - 1) / y; }
__forceinline__ constexpr int smaller(int x, int y) { return x < y ? x : y; }
__forceinline__ constexpr int larger(int x, int y) { return x > y ? x : y; }
