// The roots of f(x) = 1 / rho + sum z[i]^2 / (d[i] - x), with d strictly ascending and near 1 at
// most, rho > 0 and |z|^2 at most 2. Root j lies above d[j], and below d[j + 1] if there is one.
#pragma once
#include "core/scaling.cuh"
#include "eigh/crew.cuh"

// d[i] and z[i]^2.
template <class R> struct alignas(2 * sizeof(R)) Pole {
  R at, weight;
};

// A root as an offset from its nearer pole, which gives its distance from every pole accurately.
template <class R> struct alignas(2 * sizeof(R)) Root {
  R pole, offset;

  __forceinline__ R value() const { return pole + offset; }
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
  R sum = 0, nearest = 0;
  R slope = 0; // Times `nearest`, which keeps it in range.

  // This lane's share, from the farthest pole to the nearest, so that the small terms come first.
  __forceinline__ Side(Crew crew, Root<R> x, const Pole<R>* farthest, int count, int step) {
    if (count == 0) return;
    nearest = x.distance_to(farthest[(count - 1) * step].at);
    crew.share(count, [&](int k) {
      const Pole<R> pole = farthest[k * step];
      const R inverse = 1 / x.distance_to(pole.at), term = pole.weight * inverse;
      sum += term;
      slope = fma(term, nearest * inverse, slope);
    });
  }
  __forceinline__ R constant() const { return sum - slope; }
  __forceinline__ R weight() const { return slope * nearest; }
};

// Each step solves the model of the two sides, within a bracket. After a dozen, every other step
// halves the bracket's bits instead, so the iteration always ends. Whole warps call this, and a
// crew whose j is past the last root gets none.
template <class R>
__forceinline__ Root<R> secular_root(Crew crew, const Pole<R>* poles, R rho, int count, int j) {
  bool done = j >= count;
  j = min(j, count - 1);
  const bool last = j + 1 == count;
  const R gap = last ? 0 : poles[j + 1].at - poles[j].at;
  // The search is for m = |offset|, in which sign * f rises.
  R pole = poles[j].at, sign = 1, low = 0, high = last ? R(2.1) * rho : gap / 2, m = high;
#pragma unroll 1
  for (int step = 0; step < 160 && __ballot_sync(kWholeWarp, !done); ++step) {
    const Root<R> x{pole, sign * m};
    Side<R> left(crew, x, poles, done ? 0 : j + 1, 1);
    Side<R> right(crew, x, poles + count - 1, done ? 0 : count - 1 - j, -1);
    crew.add_up(left.sum, left.slope, right.sum, right.slope);
    if (done) continue;
    const R f = 1 / rho + left.sum + right.sum;
    if (step == 0 && !last && f < 0) pole = poles[j + 1].at, sign = -1;
    low = sign * f < 0 ? m : low, high = sign * f < 0 ? high : m;

    // c - near / m + far / (gap - m) = 0
    const R c = sign * (1 / rho + left.constant() + right.constant());
    const R near = sign > 0 ? left.weight() : right.weight(),
            far = sign > 0 ? right.weight() : left.weight();
    const R b = fma(c, gap, near + far), root = sqrt(fabs(fma(b, b, -4 * c * near * gap)));
    const R next = last ? near / c : b > 0 ? 2 * near * gap / (b + root) : (b - root) / (2 * c);
    const bool inside = next > low && next < high;
    if (fabs(f) <= 2 * kEpsilon<R> * (1 / rho + right.sum - left.sum)) {
      done = true;
      if (inside) m = next;
    } else {
      const R middle = halfway(low, high);
      done = middle == low;
      if (!done) m = inside && (step < 12 || step % 2) ? next : middle;
    }
  }
  return {pole, sign * m};
}
