// The general eigenproblem of one matrix, by a team of any size.
#pragma once
#include "core/info.cuh"
#include "eig/eigenvectors.cuh"

// One matrix's shared memory, with the first RESIDENT of H and Z.
template <class T, int N, int RESIDENT> struct EigenSpace {
  static constexpr int kPitch = N | 1, kSize = N * kPitch;
  static constexpr int kBesides = N * (sizeof(Real<T>) + 4 * sizeof(int)) / sizeof(T);
  // An odd number of elements in all, so that threads with a matrix each use different banks.
  T matrices[((RESIDENT * kSize + kBesides) | 1) - kBesides + 2];
  Real<T> factors[N];
  float row_noise[N];
  int order[N], begins[N];
  union {
    float column_noise[N]; // In the first pass,
    int wanted[N];         // and in those that mend.
  };
};

// Whether |A v - lambda v| is above 9 eps |A|, for A times `scale`. Less can come from the error of
// lambda alone, which no other vector would mend.
template <class T, class Entry>
__forceinline__ bool inaccurate(const Window<const T>& a, Real<T> scale, Complex<Real<T>> lambda,
                                Entry v) {
  using R = Real<T>;
  Lanes<1> thread;
  R size = 0;
  const R residual = sum_of<R>(thread, 0, a.rows, [&](int i, R squares) {
    const auto product = sum_of<Complex<R>>(thread, 0, a.rows, [&](int j, Complex<R> sum) {
      const T entry = a.at(i, j) * scale;
      size += abs_squared(entry);
      return sum + v(j) * entry;
    });
    return squares + abs_squared(product - lambda * v(i));
  });
  return residual > 81 * kEpsilon<R> * kEpsilon<R> * size;
}

// The norm of the balanced matrix's core, which is [low, high), and those of the rows or the
// columns that cross it, as the Schur vectors of `span` mix them. Rounding errors in H have these
// sizes, so they are small in the small part of a graded matrix.
template <class R> struct MixedNorms {
  R lines, core;

  template <class T, class Team>
  static __forceinline__ MixedNorms of(const Similarity<T, Team>& s, const Window<const T>& a,
                                       R scale, Span span, bool by_rows) {
    Lanes<1> thread;
    R lines = 0, squares = 0;
    share(thread, 0, s.n, [&](int i) {
      const R norm = norm_of(thread, s.low, s.high, [&](int k) {
        const int row = by_rows ? i : k, col = by_rows ? k : i;
        const R balance = s.factors[col] * normalizer(s.factors[row]);
        return a.at(s.order[row], s.order[col]) * scale * balance;
      });
      lines += norm * (magnitude(s.z[span.begin][i]) + magnitude(s.z[span.end - 1][i])) / 2;
      if (s.low <= i && i < s.high) squares += norm * norm;
    });
    return {lines, sqrt(squares)};
  }
};

template <class Team, class T>
__forceinline__ bool is_hermitian(Team& team, const Window<const T>& a) {
  return !largest_of(team, 0, a.rows, [&](int i) {
#pragma unroll 1
    for (int k = 0; k <= i; ++k) {
      if (!is_zero(a.at(i, k) - conj(a.at(k, i)))) return 1;
    }
    return 0;
  });
}

// Whether two eigenvalues are within `reach` of each other.
template <class Team, class R>
__forceinline__ bool any_close(Team& team, const Complex<R>* values, int n, R reach) {
  return largest_of(team, 1, n, [&](int k) {
#pragma unroll 1
    for (int j = 0; j < k; ++j) {
      if (abs_sum(values[j] - values[k]) <= reach) return 1;
    }
    return 0;
  });
}

// Whether another eigenvalue shares half the digits of eigenvalue k.
template <class R> __forceinline__ bool repeats(const Complex<R>* values, int n, int k) {
  Lanes<1> thread;
  const R reach = sqrt(kEpsilon<R>) * magnitude(values[k]);
  return largest_of(thread, 0, n,
                    [&](int j) { return int(j != k && abs_sum(values[j] - values[k]) <= reach); });
}

// Balancing gives better eigenvalues, but undoing it can magnify the error of a vector to any size.
// A second pass mends such vectors by inverse iteration, on a Schur form that is not scaled, and a
// third those whose start was unlucky.
//
// `scratch` holds what is not resident: H, and Z if there are vectors. `values` and `vectors` are
// dense, and `vectors` may be null. Until they are final, it holds those of the Schur form.
template <class T, int N, int RESIDENT, class Team>
__forceinline__ void solve_eigenproblem(Team& team, EigenSpace<T, N, RESIDENT>& space,
                                        const Window<const T>& a, T* scratch,
                                        Complex<Real<T>>* values, Complex<Real<T>>* vectors,
                                        Info info, long long matrix, int budget) {
  using R = Real<T>;
  using C = Complex<R>;
  const int n = a.rows;
  const bool with_vectors = vectors;
  values += matrix * n, vectors += matrix * n * n;
  const auto place = [&](int which) -> Columns<T> {
    if (which < RESIDENT) return {space.matrices + which * space.kSize, space.kPitch};
    return {scratch + (which - RESIDENT) * n * n, n};
  };
  Similarity<T, Team> s{team, place(0), place(1), space.factors, space.order, n, with_vectors};

  // Scaled to entries whose squares are in range, with the most room left below them.
  const auto entry = [&](unsigned i) { return a.at(i / n, i % n); };
  const R largest = largest_of(team, 0, n * n, [&](int i) { return magnitude(entry(i)); });
  const R scale =
      power_of_two<R>(clamp_exponent<R>((sizeof(R) == 4 ? 30 : 400) - exponent_of(largest)));
  const auto column = [&](int k) { return [=](int i) -> C& { return vectors[i * n + k]; }; };
  int mending = 0;
  const auto each_wanted = [&](auto visit) {
    share(team, 0, n, [&](int k) {
      const bool opens_pair = !kIsComplex<T> && k + 1 < n && space.begins[k + 1] == k;
      if (!mending || space.wanted[k]) visit(k, Span{space.begins[k], k + 1 + opens_pair});
    });
  };
#pragma unroll 1
  for (; mending < 3; ++mending) {
    bool converged = largest < infinity<R>();
    if (converged) {
      share(team, 0, n * n, [&](unsigned i) {
        s.at(i / n, i % n) = entry(i) * scale;
        if (with_vectors) s.z[i / n][i % n] = from_real<T>(i / n == i % n);
      });
      share(team, 0, n, [&](int i) { s.factors[i] = 1, s.order[i] = i; });
      s.low = 0, s.high = n;
      team.sync(); // The matrix is in place.
      isolate(s);
      if (!mending) equalize(s);
      reduce_to_hessenberg(s);
      converged = iterate_to_schur(s, budget);
    }
    if (info && team.rank() == 0) info.report(matrix, !converged);
    if (!converged) {
      share(team, 0, n, [&](int i) { values[i] = not_a_number<C>(); });
      if (with_vectors) share(team, 0, n * n, [&](int i) { vectors[i] = not_a_number<C>(); });
      return;
    }

    // The Schur form of a Hermitian matrix is real and diagonal, and all else in H is noise.
    const bool hermitian = is_hermitian(team, a);
    if (!mending) {
      share(team, 0, n, [&](int k) {
        const Span span = hermitian ? Span{k, k + 1} : Span::of(s, k);
        C lambda = Eigenpair<T>::of(s, span).value / scale;
        // A pair has complex vectors, so its imaginary part stops at the least subnormal.
        if (span.pair()) lambda.im = fmax(lambda.im, R(sizeof(R) == 4 ? 0x1p-149 : 0x1p-1074));
        values[k] = hermitian ? C{lambda.re, 0} : conj_if(lambda, k != span.begin);
        space.begins[k] = span.begin;
      });
    }
    if (!with_vectors) return;
    team.sync(); // Every eigenvalue is known.

    // Noise matters only between close eigenvalues, and inverse iteration needs its small divisors.
    const bool crowded =
        !mending && !hermitian && any_close(team, values, n, 16 * n * kEpsilon<R> * largest);
    if (crowded) {
      each_wanted([&](int k, Span span) {
        const auto rows = MixedNorms<R>::of(s, a, scale, span, true);
        space.row_noise[k] = rows.lines > 0 ? fmin(rows.lines / rows.core, R(1)) : 0;
        const R columns = MixedNorms<R>::of(s, a, scale, span, false).lines;
        space.column_noise[k] = columns > 0 ? fmin(columns / (largest * scale), R(n)) : 0;
      });
      team.sync(); // Every row and column has its noise.
    }
    const Noise<R> noise{crowded, space.row_noise, space.column_noise, largest * scale};
    each_wanted([&](int k, Span span) {
      const R push = mending ? largest * scale * kEpsilon<R> : 0;
      R floor = 0;
      C lambda;
      if (mending) {
        lambda = values[span.begin] * scale;
        // Copies of an eigenvalue need equal divisors, or the least would draw all their vectors.
        if (repeats(values, n, span.begin)) floor = push / 2;
      } else {
        auto pair = Eigenpair<T>::of(s, span);
        if (crowded && span.pair()) pair.separate(s, span.begin, noise);
        lambda = pair.value, column(k)(span.end - 1) = pair.tail, column(k)(span.begin) = pair.head;
      }
      if (hermitian) {
        Lanes<1> thread;
        share(thread, 0, k, [&](int i) { column(k)(i) = {0, 0}; });
      } else {
        back_substitute(s, mending ? Span{n, n} : span, lambda, column(k), noise, floor, push,
                        span.begin + mending * n);
      }
    });
    team.sync(); // H is no longer needed.
    each_wanted(
        [&](int k, Span span) { multiply_by_z(s, k, span, mending ? n : span.end, column(k)); });
    team.sync(); // Both parts of each pair are there.
    each_wanted([&](int k, Span span) { normalize(s, k, span, column(k)); });

    if (!mending && !largest_of(team, 0, n, [&](int i) { return int(s.factors[i] != 1); })) return;
    const int any = largest_of(team, 0, n, [&](int k) {
      return space.wanted[k] = inaccurate(a, scale, values[k] * scale, column(k));
    });
    if (!any) return;
    team.sync(); // No thread still reads this pass's matrices.
  }
}
