// The roots of f(x) = 1 / rho + sum z[i]^2 / (d[i] - x), with d strictly ascending and near 1 at
// most, rho > 0 and |z|^2 at most 2. Root j lies above d[j], and below d[j + 1] if there is one.
#pragma once
#include "core/scaling.cuh"

// A root as an offset from its nearer pole, which gives its distance from every pole accurately.
template <class R> struct Root {
  R pole, offset;

  __forceinline__ R distance_to(R d) const { return (d - pole) - offset; }
};

// Halfway between the bits of two numbers that are not negative.
__forceinline__ float halfway(float x, float y) {
  return __uint_as_float((__float_as_uint(x) + __float_as_uint(y)) / 2);
}
__forceinline__ double halfway(double x, double y) {
  const long long low = __double_as_longlong(x);
  return __longlong_as_double(low + (__double_as_longlong(y) - low) / 2);
}

// The terms of the poles on one side of x, as constant + weight / (nearest - x) with their slope.
template <class R> struct Side {
  R sum = 0, constant = 0, weight = 0;

  // From the farthest pole to the nearest, so that the small terms come first.
  __forceinline__ Side(const R* d, const R* z, Root<R> x, int farthest, int count, int step) {
    if (count == 0) return;
    const R nearest = x.distance_to(d[farthest + (count - 1) * step]);
    R slope = 0; // Times `nearest`, which keeps it in range.
#pragma unroll 2
    for (int k = 0, i = farthest; k < count; ++k, i += step) {
      const R inverse = 1 / x.distance_to(d[i]), term = z[i] * z[i] * inverse;
      sum += term;
      slope = fma(term, nearest * inverse, slope);
    }
    constant = sum - slope, weight = slope * nearest;
  }
};

// Each step solves the model of the two sides, within a bracket. After a dozen, every other step
// halves the bracket's bits instead, so the iteration always ends.
template <class R>
__forceinline__ Root<R> secular_root(const R* d, const R* z, R rho, int count, int j) {
  const bool last = j + 1 == count;
  const R gap = last ? 0 : d[j + 1] - d[j];
  // The search is for m = |offset|, in which sign * f rises.
  R pole = d[j], sign = 1, low = 0, high = last ? R(2.1) * rho : gap / 2, m = high;
#pragma unroll 1
  for (int step = 0; step < 160; ++step) {
    const Root<R> x{pole, sign * m};
    const Side<R> left(d, z, x, 0, j + 1, 1), right(d, z, x, count - 1, count - 1 - j, -1);
    const R f = 1 / rho + left.sum + right.sum;
    if (step == 0 && !last && f < 0) pole = d[j + 1], sign = -1;
    low = sign * f < 0 ? m : low, high = sign * f < 0 ? high : m;

    // c - near / m + far / (gap - m) = 0
    const R c = sign * (1 / rho + left.constant + right.constant);
    const R near = sign > 0 ? left.weight : right.weight,
            far = sign > 0 ? right.weight : left.weight;
    const R b = fma(c, gap, near + far), root = sqrt(fabs(fma(b, b, -4 * c * near * gap)));
    const R next = last ? near / c : b > 0 ? 2 * near * gap / (b + root) : (b - root) / (2 * c);
    const bool inside = next > low && next < high;
    if (fabs(f) <= 2 * kEpsilon<R> * (1 / rho + right.sum - left.sum)) {
      if (inside) m = next;
      break;
    }
    const R middle = halfway(low, high);
    if (middle == low) break;
    m = inside && (step < 12 || step % 2) ? next : middle;
  }
  return {pole, sign * m};
}
