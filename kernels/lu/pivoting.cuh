// Partial pivoting, and the determinant that its pivots multiply to. Pivots in global memory count
// rows from an `origin`, which is 1 for PyTorch and otherwise 0.
#pragma once
#include "core/team.cuh"

// Maxima over each group of N lanes, by the warp's reduction of integers where that beats shuffles.
template <int N> struct LaneSearch {
  static __forceinline__ int largest(int value) {
#if __CUDA_ARCH__ >= 800
    if constexpr (N == 16) {
      constexpr int least = 0x80000000;
      const bool upper = threadIdx.x & 16;
      const int of_lower = Lanes<32>::largest(upper ? least : value);
      const int of_upper = Lanes<32>::largest(upper ? value : least);
      return upper ? of_upper : of_lower;
    }
#endif
    return Lanes<N>::largest(value);
  }
  // A size is -1 or not negative, so its words have the order of its values.
  static __forceinline__ float largest(float size) {
    return __int_as_float(largest(__float_as_int(size)));
  }
  static __forceinline__ double largest(double size) {
    constexpr int sign = 0x80000000;
    const int high = largest(__double2hiint(size));
    const int low = largest(__double2hiint(size) == high ? __double2loint(size) ^ sign : sign);
    return __hiloint2double(high, low ^ sign);
  }
};

// The pivot is the entry with the largest |re| + |im|, and the first of equals, as in LAPACK. NaN
// counts as infinite, so every column has a winner inside the matrix.
template <class R> struct Candidate {
  R size = -1;
  int row = 0;

  template <class T> static __forceinline__ R size_of(T x) {
    return fmin(abs_sum(x), infinity<R>());
  }

  // Rows must come in ascending order.
  __forceinline__ void consider(R other_size, int other_row) {
    if (other_size > size) size = other_size, row = other_row;
  }

  template <class Team> __forceinline__ Candidate best(Team& team) const {
    const R top = team.largest(size);
    return {top, -team.largest(size == top ? -row : -0x7fffffff)};
  }
};

// An entry of L. Under a zero pivot the column is zero already.
template <class T> __forceinline__ T multiplier(T x, T pivot) {
  return is_zero(pivot) ? x : quotient(x, pivot);
}

// x - l u, not fused: 3 - (1/3) 9 must round to zero for [[1, 3], [3, 9]] to be found singular.
template <class T> __forceinline__ T eliminated(T x, T l, T u) { return x - l * u; }

// mantissa * 2^exponent, which no product of pivots takes out of range.
template <class T> struct Determinant {
  using R = Real<T>;
  T mantissa;
  int exponent;

  static __forceinline__ Determinant of(T pivot, bool swapped = false) {
    const int e = exponent_of(magnitude(pivot));
    return {(swapped ? -pivot : pivot) * power_of_two<R>(-e), e};
  }
  __forceinline__ Determinant operator*(Determinant other) const {
    Determinant product = of(mantissa * other.mantissa);
    product.exponent += exponent + other.exponent;
    return product;
  }

  // The first lane of each group of `lanes` gets the group's product.
  __forceinline__ Determinant across(int lanes) const {
    Determinant product = *this;
    for (int other = lanes / 2; other > 0; other /= 2) {
      product = product * Determinant{shuffle<32>(product.mantissa, threadIdx.x ^ other),
                                      shuffle<32>(product.exponent, threadIdx.x ^ other)};
    }
    return product;
  }

  // Writes the sign and the logarithm, or if `logarithms` is null the determinant itself.
  __forceinline__ void store(T* values, R* logarithms, unsigned matrix) const {
    const bool singular = is_zero(mantissa);
    T value = singular ? from_real<T>(0) : mantissa;
    if (logarithms) {
      const R size = kIsComplex<T> ? sqrt(abs_squared(value)) : fabs(real(value));
      logarithms[matrix] = fma(R(exponent), R(0.6931471805599453), log(size));
      if constexpr (kIsComplex<T>) {
        if (!singular) value = value / size;
      } else {
        value = value > 0 ? 1 : value < 0 ? -1 : value;
      }
    } else {
      const int half = exponent / 2;
      value = value * power_of_two<R>(clamp_exponent<R>(half)) *
              power_of_two<R>(clamp_exponent<R>(exponent - half));
    }
    values[matrix] = value;
  }
};
