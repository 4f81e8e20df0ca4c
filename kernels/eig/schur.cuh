// Double-shift QR iteration, from Hessenberg form to triangular. A real matrix stays real, and
// keeps a 2 x 2 block for each conjugate pair.
#pragma once
#include "eig/balance.cuh"

template <class T> __forceinline__ Complex<Real<T>> as_complex(T x) { return {real(x), imag(x)}; }

// The real part, if T is real.
template <class T> __forceinline__ T narrowed(Complex<Real<T>> x) {
  if constexpr (kIsComplex<T>) {
    return x;
  } else {
    return x.re;
  }
}

// Of a negative number, the root with a positive imaginary part.
template <class R> __forceinline__ Complex<R> square_root(Complex<R> x) {
  if (is_zero(x)) return x;
  const R scale = normalizer(magnitude(x)), modulus = sqrt(abs_squared(x * scale)) / scale;
  const R major = sqrt((modulus + fabs(x.re)) / 2), minor = fabs(x.im) / (2 * major);
  const R re = x.re < 0 ? minor : major, im = x.re < 0 ? major : minor;
  return {re, x.im < 0 ? -im : im};
}

// The eigenvalues of [[a, b], [c, d]]: `upper` is nearer to a, and its vector is (head, c).
template <class T> struct TwoByTwo {
  using R = Real<T>;
  Complex<R> upper, lower, head;
  bool conjugate_pair;

  __forceinline__ TwoByTwo(T a, T b, T c, T d) {
    const T half_gap = (a - d) * R(0.5);
    const R scale = normalizer(fmax(magnitude(half_gap), sqrt(magnitude(b)) * sqrt(magnitude(c))));
    const T p = half_gap * scale;
    const T product = is_zero(b) || is_zero(c) ? from_real<T>(0) : (b * scale) * (c * scale);
    Complex<R> root = square_root(as_complex(mul_add(p, p, product)));
    if (real(conj(as_complex(p)) * root) < 0) root = -root;
    const Complex<R> sum = as_complex(p) + root;
    head = sum / scale;
    conjugate_pair = !kIsComplex<T> && root.im != 0;
    if (conjugate_pair) {
      upper = {real(a + d) / 2, head.im}, lower = conj(upper);
    } else {
      const T shift = is_zero(sum) ? from_real<T>(0) : quotient(product, narrowed<T>(sum)) / scale;
      upper = as_complex(a + shift), lower = as_complex(d - shift);
    }
  }

  template <class S> static __forceinline__ TwoByTwo at(const S& s, int k) {
    return {s.at(k, k), s.at(k, k + 1), s.at(k + 1, k), s.at(k + 1, k + 1)};
  }
};

// Below this an entry counts as zero, whatever its neighbours.
template <class R> __forceinline__ R underflow_guard() {
  return power_of_two<R>(-kMaxExponent<R>) / kEpsilon<R>;
}

// Whether entry (k, k - 1) can be dropped: below `floor`, or by the test of Ahues and Tisseur.
template <class T, class Team>
__forceinline__ bool negligible(const Similarity<T, Team>& s, int k, Real<T> floor) {
  using R = Real<T>;
  const R below = abs_sum(s.at(k, k - 1)), corner = abs_sum(s.at(k, k));
  if (below <= floor) return true;
  R around = abs_sum(s.at(k - 1, k - 1)) + corner;
  if (around == 0) {
    if (k - 2 >= s.low) around += abs_sum(s.at(k - 1, k - 2));
    if (k + 1 < s.high) around += abs_sum(s.at(k + 1, k));
  }
  if (below > kEpsilon<R> * around) return false;
  const R above = abs_sum(s.at(k - 1, k)), gap = abs_sum(s.at(k - 1, k - 1) - s.at(k, k));
  const R off = fmax(below, above), on = fmax(corner, gap), total = off + on;
  return fmin(below, above) * (off / total) <=
         fmax(floor, kEpsilon<R> * fmin(corner, gap) * (on / total));
}

// Reflects rows and columns from k on, three or as many as remain up to `last`, so that (x, y, w)
// becomes a multiple of (1, 0, 0). After `first` that is the bulge in column k - 1.
template <class T, class Team>
__forceinline__ void reflect_three(Similarity<T, Team>& s, int k, int first, int last, T x, T y,
                                   T w) {
  using R = Real<T>;
  const bool three = k + 2 <= last;
  const R largest = fmax(magnitude(y), magnitude(w)), scale = Reflector<T>::scale_for(x, largest);
  const auto reflector =
      Reflector<T>::of(x, largest, abs_squared(y * scale) + abs_squared(w * scale));
  const T v1 = reflector.entry(y), v2 = reflector.entry(w);
  // The row (p, q, r) times I - tau v v^H, or with `conjugate` the column by its adjoint.
  const auto apply = [&](T* p, int stride, bool conjugate) {
    const T tau = conj_if(reflector.tau, conjugate);
    const T a = conj_if(v1, conjugate), b = conj_if(v2, conjugate);
    const T head = p[0], q = p[stride], r = three ? p[2 * stride] : from_real<T>(0);
    const T factor = tau * mul_add(r, b, mul_add(q, a, head));
    p[0] = head - factor;
    p[stride] = mul_add(-factor, conj(a), q);
    if (three) p[2 * stride] = mul_add(-factor, conj(b), r);
  };
  share(s.team, k, s.with_vectors ? s.n : last + 1,
        [&](int col) { apply(&s.at(k, col), 1, true); });
  s.team.sync(); // The rows are reflected, and every thread has read the bulge.
  if (k > first && s.team.rank() == 0) {
    s.at(k, k - 1) = from_real<T>(reflector.beta), s.at(k + 1, k - 1) = from_real<T>(0);
    if (three) s.at(k + 2, k - 1) = from_real<T>(0);
  }
  share(s.team, s.with_vectors ? 0 : first, min(k + 3, last) + 1,
        [&](int row) { apply(&s.at(row, k), s.h.pitch, false); });
  if (s.with_vectors) {
    share(s.team, s.low, s.high, [&](int row) { apply(&s.z[k][row], s.z.pitch, false); });
  }
  s.team.sync();
}

// The eigenvalue of the last corner that is nearer to its end, twice, or a conjugate pair. Every
// tenth step without progress takes shifts unrelated to it, which breaks any cycle.
template <class T, class Team>
__forceinline__ Complex<Real<T>> shift_for(const Similarity<T, Team>& s, int first, int last,
                                           int stalled) {
  using R = Real<T>;
  if (stalled % 10) return TwoByTwo<T>::at(s, last - 1).lower;
  const int k = stalled % 20 ? first : last - 2;
  const R size = abs_sum(s.at(k + 1, k)) + abs_sum(s.at(k + 2, k + 1));
  const int end = stalled % 20 ? first : last;
  return as_complex(s.at(end, end)) + Complex<R>{R(0.75) * size, R(0.66) * size};
}

// Returns whether it converged within `budget` steps.
template <class T, class Team>
__forceinline__ bool iterate_to_schur(Similarity<T, Team>& s, int budget) {
  using R = Real<T>;
  const T zero = from_real<T>(0);
  const R largest = largest_of(s.team, s.low, s.high, [&](int col) {
    Lanes<1> thread;
    return largest_of(thread, s.low, s.high, [&](int row) { return magnitude(s.at(row, col)); });
  });
#pragma unroll 1
  for (int last = s.high - 1, stalled = 0; last > s.low;) {
    // Beside a zero diagonal the test asks for so small an entry that the bulge can underflow
    // first. A long stall therefore settles for an error that is small beside the whole matrix.
    const R floor =
        fmax(underflow_guard<R>(), largest * (stalled < 30 ? underflow_guard<R>() : kEpsilon<R>));
    const int first = max(s.low, largest_of(s.team, s.low + 1, last + 1, [&](int k) {
                            return negligible(s, k, floor) ? k : 0;
                          }));
    s.team.sync(); // The search is over.
    if (first > s.low && s.team.rank() == 0) s.at(first, first - 1) = zero;

    // The step starts from (x, y, w). For a 2 x 2 block that is an eigenvector, and one is enough.
    T x = zero, y = zero, w = zero, upper = zero, lower = zero;
    bool moves = first < last;
    if (first + 1 == last) {
      const auto block = TwoByTwo<T>::at(s, first);
      x = narrowed<T>(block.head), y = s.at(last, first), moves = !block.conjugate_pair;
      upper = narrowed<T>(block.upper), lower = narrowed<T>(block.lower);
    } else if (moves) {
      if (--budget < 0) return false;
      // The first column of (H - shift)(H - other), over a size that keeps it in range.
      const Complex<R> shift = shift_for(s, first, last, ++stalled),
                       other = conj_if(shift, !kIsComplex<T>);
      const Complex<R> gap = as_complex(s.at(first, first)) - other;
      const R size = abs_sum(gap) + abs_sum(s.at(first + 1, first));
      const T below = s.at(first + 1, first) / size;
      x = below * s.at(first, first + 1) +
          narrowed<T>((as_complex(s.at(first, first)) - shift) * (gap / size));
      y = below * narrowed<T>(gap + (as_complex(s.at(first + 1, first + 1)) - shift));
      w = below * s.at(first + 2, first + 1);
    }
    s.team.sync(); // Every thread has read what the step will change.

#pragma unroll 1
    for (int k = first; moves && k < last; ++k) {
      if (k > first)
        x = s.at(k, k - 1), y = s.at(k + 1, k - 1), w = k + 2 <= last ? s.at(k + 2, k - 1) : zero;
      reflect_three(s, k, first, last, x, y, w);
    }
    if (last - first < 2) {
      if (moves && s.team.rank() == 0) {
        s.at(first, first) = upper, s.at(last, last) = lower, s.at(last, first) = zero;
      }
      s.team.sync();
      last = first - 1, stalled = 0;
    }
  }
  return true;
}
