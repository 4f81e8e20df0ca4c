// The general eigenproblem of one matrix, by a team of any size.
#pragma once
#include "core/eigenvectors.cuh"

// One matrix's shared memory, with the first RESIDENT of H and Z.
template <class T, int N, int RESIDENT> struct EigenSpace {
  static constexpr int kPitch = N | 1, kSize = N * kPitch;
  static constexpr int kBesides = N * (sizeof(Real<T>) + 3 * sizeof(int)) / sizeof(T);
  // An odd number of elements in all, so that threads with a matrix each use different banks.
  T matrices[((RESIDENT * kSize + kBesides) | 1) - kBesides + 2];
  Real<T> factors[N];
  int order[N], begins[N], ends[N];
};

// `scratch` holds what is not resident: H, and Z if there are vectors. `values` and `vectors` are
// dense, and `vectors` may be null. Until they are final, it holds those of the Schur form.
template <class T, int N, int RESIDENT, class Team>
__forceinline__ void solve_eigenproblem(Team& team, EigenSpace<T, N, RESIDENT>& space,
                                        const Window<const T>& a, T* scratch,
                                        Complex<Real<T>>* values, Complex<Real<T>>* vectors,
                                        int* info, long long matrix, int budget) {
  using R = Real<T>;
  using C = Complex<R>;
  const int n = a.rows;
  const bool with_vectors = vectors;
  scratch += matrix * (1 + with_vectors - RESIDENT) * n * n;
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
  bool converged = largest < infinity<R>();
  if (converged) {
    share(team, 0, n * n, [&](unsigned i) {
      s.at(i / n, i % n) = entry(i) * scale;
      if (with_vectors) s.z[i / n][i % n] = from_real<T>(i / n == i % n);
    });
    share(team, 0, n, [&](int i) { s.factors[i] = 1, s.order[i] = i; });
    team.sync(); // The matrix is in place.
    isolate(s);
    equalize(s);
    reduce_to_hessenberg(s);
    converged = iterate_to_schur(s, budget);
  }
  if (info && team.rank() == 0) info[matrix] = !converged;
  if (!converged) {
    share(team, 0, n, [&](int i) { values[i] = not_a_number<C>(); });
    if (with_vectors) share(team, 0, n * n, [&](int i) { vectors[i] = not_a_number<C>(); });
    return;
  }

  const auto column = [&](int k) { return [=](int i) -> C& { return vectors[i * n + k]; }; };
  share(team, 0, n, [&](int k) {
    const Span span = Span::of(s, k);
    const auto x = column(k);
    C lambda = as_complex(s.at(k, k)), head{1, 0}, tail = head;
    if (span.pair()) {
      const auto block = TwoByTwo<T>::at(s, span.begin);
      const C below = as_complex(s.at(span.begin + 1, span.begin));
      const R size = normalizer(fmax(magnitude(block.head), magnitude(below)));
      lambda = block.upper, head = block.head * size, tail = below * size;
    }
    values[k] = conj_if(lambda / scale, k != span.begin);
    if (!with_vectors) return;
    space.begins[k] = span.begin, space.ends[k] = span.end;
    x(span.end - 1) = tail, x(span.begin) = head;
    back_substitute(s, span, lambda, x);
  });
  if (!with_vectors) return;
  team.sync(); // H is no longer needed.
  share(team, 0, n,
        [&](int k) { multiply_by_z(s, k, {space.begins[k], space.ends[k]}, column(k)); });
  team.sync(); // Both parts of each pair are there.
  share(team, 0, n, [&](int k) { normalize(s, k, {space.begins[k], space.ends[k]}, column(k)); });
}
