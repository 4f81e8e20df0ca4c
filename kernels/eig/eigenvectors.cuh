// Right eigenvectors from the Schur form, a thread for each. Both threads of a conjugate pair do
// the same arithmetic, so the pair is exact.
#pragma once
#include "eig/schur.cuh"

// The rows of the diagonal block that an eigenvalue comes from.
struct Span {
  int begin, end;

  template <class T, class Team>
  static __forceinline__ Span of(const Similarity<T, Team>& s, int k) {
    if constexpr (kIsComplex<T>) return {k, k + 1};
    return {k - (k > 0 && !is_zero(s.at(k, k - 1))),
            k + 1 + (k + 1 < s.n && !is_zero(s.at(k + 1, k)))};
  }
  __forceinline__ bool pair() const { return end - begin == 2; }
};

// What rounding can have left in H - lambda. Where an eigenvalue repeats with a full basis, its
// divisors and what they divide are both noise, whose quotient can have any size. A divisor raised
// to the noise keeps the vectors apart, and adds no more than the noise to the residual.
template <class R> struct Noise {
  bool matters;
  const float *rows, *columns; // Their products are in units of `size`.
  R size;

  __forceinline__ R at(int row, int col) const {
    return 2 * kEpsilon<R> * size * rows[row] * columns[col];
  }

  // The least divisor for `value`, whose terms have errors of `level`. A value far above the noise
  // is a true coupling, as in a Jordan block, and is left to grow.
  static __forceinline__ R floor(R level, Complex<R> lambda, R value) {
    level += 4 * kEpsilon<R> * magnitude(lambda);
    return value <= 32 * level ? level : 0;
  }
};

// A block's eigenvalue, the upper one of a pair, and the first and last entries of its vector
// there.
template <class T> struct Eigenpair {
  Complex<Real<T>> value, head, tail;

  template <class Team>
  static __forceinline__ Eigenpair of(const Similarity<T, Team>& s, Span span) {
    if (!span.pair()) return {as_complex(s.at(span.begin, span.begin)), {1, 0}, {1, 0}};
    const auto block = TwoByTwo<T>::at(s, span.begin);
    const auto below = as_complex(s.at(span.begin + 1, span.begin));
    const Real<T> size = normalizer(fmax(magnitude(block.head), magnitude(below)));
    return {block.upper, block.head * size, below * size};
  }

  // Noise can turn a double eigenvalue into a pair whose vectors are nearly real, and so parallel.
  // They become those of a larger imaginary part.
  template <class Team>
  __forceinline__ void separate(const Similarity<T, Team>& s, int k, const Noise<Real<T>>& noise) {
    using R = Real<T>;
    const R above = real(s.at(k, k + 1)), below = real(s.at(k + 1, k));
    const R size = fmax(fabs(above), fabs(below));
    const R part = fmin(size, noise.floor(noise.at(k, k), value, size));
    if (value.im >= part) return;
    const R half_gap = real(s.at(k, k) - s.at(k + 1, k + 1)) / 2;
    if (fabs(below) == size) {
      head = Complex<R>{half_gap, part} / below, tail = {1, 0};
    } else {
      head = {1, 0}, tail = Complex<R>{-half_gap, part} / above;
    }
  }
};

// Solves (H - lambda) x = b upwards from `span`. x(i) is the place of entry i. A divisor below
// `floor`, `noise` or the rounding of lambda is raised to that size, and x shrinks before it could
// overflow.
//
// b is zero, or for a step of inverse iteration has entries near `push`, with the phases that make
// x grow most. Their sizes depend on `seed`, so that equal eigenvalues get different vectors.
template <class T, class Team, class Entry>
__forceinline__ void back_substitute(const Similarity<T, Team>& s, Span span,
                                     Complex<Real<T>> lambda, Entry x, const Noise<Real<T>>& noise,
                                     Real<T> floor, Real<T> push, unsigned seed) {
  using R = Real<T>;
  using C = Complex<R>;
  Lanes<1> thread;
  floor = fmax(floor, fmax(kEpsilon<R> * abs_sum(lambda), underflow_guard<R>()));
#pragma unroll 1
  for (int i = span.begin - 1; i >= 0; --i) {
    const int solved = i + 1;
    const auto right_side = [&](int row) {
      return -sum_of<C>(thread, solved, span.end,
                        [&](int j, C sum) { return sum + x(j) * s.at(row, j); });
    };
    const auto raised = [&](C divisor, int row, C value) {
      R least = floor;
      if (noise.matters) {
        R peak = 0, inherited = 0, terms = 0;
        share(thread, solved, span.end, [&](int j) {
          const R size = magnitude(x(j));
          peak = fmax(peak, size), inherited = fmax(inherited, size * noise.at(row, j));
          terms += size * magnitude(s.at(row, j));
        });
        const R level = (inherited + kEpsilon<R> * terms) / peak;
        least = fmax(floor, noise.floor(level, lambda, magnitude(value) / peak));
      }
      return magnitude(divisor) < least ? C{least, 0} : divisor;
    };
    // If x has to shrink, so do the two values in hand.
    const auto divide = [&](C value, C divisor, C& held) {
      if (push != 0) {
        seed = seed * 0x9e3779b1u + 0x7f4a7c15u;
        const C phase = is_zero(value) ? C{1, 0} : value / magnitude(value);
        value = value + phase * (push * (1 + R(seed >> 24) / 128));
      }
      const R size = magnitude(value), bound = magnitude(divisor);
      if (size > bound * R(0x1p20)) {
        share(thread, solved, span.end, [&](int j) { x(j) = x(j) * (bound / size); });
        push *= bound / size;
        held = held * (bound / size), value = value / size, divisor = divisor / bound;
      }
      return quotient(value, divisor);
    };
    C m22 = as_complex(s.at(i, i)) - lambda, r2 = right_side(i), r1{0, 0};
    if (!Span::of(s, i).pair()) {
      x(i) = divide(r2, raised(m22, i, r2), r1);
      continue;
    }

    // A 2 x 2 block, with complete pivoting.
    --i;
    C m11 = as_complex(s.at(i, i)) - lambda, m12 = as_complex(s.at(i, i + 1)),
      m21 = as_complex(s.at(i + 1, i));
    r1 = right_side(i);
    const auto swap_if = [](bool swap, C& a, C& b) {
      const C first = a;
      a = swap ? b : a, b = swap ? first : b;
    };
    const bool rows = fmax(magnitude(m21), magnitude(m22)) > fmax(magnitude(m11), magnitude(m12));
    swap_if(rows, m11, m21), swap_if(rows, m12, m22), swap_if(rows, r1, r2);
    const bool columns = magnitude(m12) > magnitude(m11);
    swap_if(columns, m11, m12), swap_if(columns, m21, m22);
    const C pivot = raised(m11, i + rows, r1), l = quotient(m21, pivot);
    r2 = r2 - l * r1;
    C second = divide(r2, raised(m22 - l * m12, i + !rows, r2), r1);
    const C first = divide(r1 - m12 * second, pivot, second);
    x(i + columns) = first, x(i + !columns) = second;
  }
}

// Column k of H becomes Z x[:length], or for a conjugate pair its real or its imaginary part.
template <class T, class Team, class Entry>
__forceinline__ void multiply_by_z(const Similarity<T, Team>& s, int k, Span span, int length,
                                   Entry x) {
  Lanes<1> thread;
  share(thread, 0, s.n, [&](int i) {
    s.h[k][i] = sum_of<T>(thread, 0, length, [&](int j, T sum) {
      return mul_add(s.z[j][i], k == span.begin ? narrowed<T>(x(j)) : from_real<T>(x(j).im), sum);
    });
  });
}

// Undoes the balancing, and scales to a norm of 1 with the largest entry real, as LAPACK does.
template <class T, class Team, class Entry>
__forceinline__ void normalize(const Similarity<T, Team>& s, int k, Span span, Entry v) {
  using R = Real<T>;
  using C = Complex<R>;
  Lanes<1> thread;
  const auto entry = [&](int i) {
    C value = as_complex(s.h[span.begin][i]);
    if (span.pair()) value.im = real(s.h[span.begin + 1][i]);
    return value * s.factors[i];
  };
  const R scale =
      normalizer(largest_of(thread, 0, s.n, [&](int i) { return magnitude(entry(i)); }));
  R peak = -1;
  int leader = 0;
  CompensatedSum<R> squares;
  share(thread, 0, s.n, [&](int i) {
    const R squared = abs_squared(entry(i) * scale);
    if (squared > peak) peak = squared, leader = i;
    squares.add(squared);
  });
  const R norm = sqrt(squares.value);
  const bool turns = kIsComplex<T> || span.pair();
  const C phase = conj(entry(leader) * scale) / sqrt(peak);
  share(thread, 0, s.n, [&](int i) {
    C value = entry(i) * scale;
    if (turns) value = value * phase;
    if (i == leader) value.im = 0;
    v(s.order[i]) = conj_if(value / norm, k != span.begin);
  });
}
