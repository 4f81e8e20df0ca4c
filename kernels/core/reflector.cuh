// Householder reflectors H = I - tau v v^H in LAPACK's convention: v starts with 1, and H^H takes
// (alpha, x) to (beta, 0) with beta real. Norms are taken of scaled entries.
//
// A column is *stalled* if its entries are so few units of the least subnormal that their products
// with those of v round to nothing. Its reflector would leave an equal column as it is, so hundreds
// of nearly parallel ones could follow, whose product loses orthogonality. It gets the identity,
// which drops about as much as underflow takes from each column that a reflector is applied to.
#pragma once
#include "core/team.cuh"

template <class T> struct Reflector {
  using R = Real<T>;
  T tau, inverse;
  R beta, scale;

  // `largest` is the largest magnitude in x.
  static __forceinline__ R scale_for(T alpha, R largest) {
    return normalizer(fmax(magnitude(alpha), largest));
  }

  // `squares` is the sum of |scale x|^2. One of a `few` is found even for a stalled column: those
  // do no harm, and a matrix that is that small all over keeps what digits it has.
  static __forceinline__ Reflector of(T alpha, R largest, R squares, bool few = false) {
    const R scale = scale_for(alpha, largest), size = fmax(magnitude(alpha), largest) * scale;
    const T head = alpha * scale;
    const R norm = sqrt(abs_squared(head) + squares), beta = real(head) < 0 ? norm : -norm;
    // The scale of a subnormal column takes the least subnormal to epsilon.
    const bool stalled = !few && size * size < 4 * kEpsilon<R> * (norm - size);
    if (stalled || (largest == 0 && imag(alpha) == 0)) {
      return {from_real<T>(0), from_real<T>(0), real(alpha), scale};
    }
    const T gap = head - from_real<T>(beta);
    const T inverse = kIsComplex<T> ? conj(gap) / abs_squared(gap) : from_real<T>(1 / real(gap));
    return {-gap / beta, inverse, beta / scale, scale};
  }

  // The entry of v for an entry of x.
  __forceinline__ T entry(T x) const { return x * scale * inverse; }
};

// The team's reflector for x[i] = at(i) over [begin, end).
template <class T, class Team, class At>
__forceinline__ Reflector<T> find_reflector(Team& team, T alpha, int begin, int end, At at,
                                            bool few = false) {
  using R = Real<T>;
  const R largest = largest_of(team, begin, end, [&](int i) { return magnitude(at(i)); });
  const R scale = Reflector<T>::scale_for(alpha, largest);
  const R squares =
      sum_of<R>(team, begin, end, [&](int i, R sum) { return sum + abs_squared(at(i) * scale); });
  return Reflector<T>::of(alpha, largest, squares, few);
}

// x[j:end] -= tau v (v^H x), with v[j] taken as 1. Pass conj(tau) to apply H^H.
template <class T, class Team>
__forceinline__ void reflect(Team& team, T* x, const T* v, T tau, int j, int end) {
  const T head = x[j];
  const T dot =
      sum_of<T>(team, j + 1, end, [&](int i, T sum) { return mul_add(conj(v[i]), x[i], sum); });
  const T factor = tau * (head + dot);
  team.sync(); // Every thread has read the head.
  if (team.rank() == 0) x[j] = head - factor;
  rewrite(team, x, j + 1, end, [&](int i) { return mul_add(-v[i], factor, x[i]); });
}
