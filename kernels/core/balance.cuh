// The first steps of the general eigenproblem: balancing, and the reduction to Hessenberg form.
#pragma once
#include "core/columns.cuh"
#include "core/reflector.cuh"

// A = P D Z H Z^H D^-1 P^T for one matrix, kept true while a team transforms H. Rows and columns
// outside [low, high) are triangular. Every step ends with a barrier of the team.
template <class T, class Team> struct Similarity {
  using R = Real<T>;
  Team& team;
  Columns<T> h, z;
  R* factors; // D
  int* order; // The row of A that each row came from.
  int n;
  bool with_vectors; // Without, Z is not kept, nor the parts of H that only vectors need.
  int low = 0, high = n;

  __forceinline__ T& at(int row, int col) const { return h[col][row]; }
};

// Moves to the edges the rows, and then the columns, that hold an eigenvalue alone.
template <class T, class Team> __forceinline__ void isolate(Similarity<T, Team>& s) {
#pragma unroll 1
  for (int by_rows = 1; by_rows >= 0 && s.high - s.low > 1;) {
    const int key = largest_of(s.team, s.low, s.high, [&](int i) {
#pragma unroll 1
      for (int k = s.low; k < s.high; ++k) {
        if (k != i && !is_zero(s.at(by_rows ? i : k, by_rows ? k : i))) return 0;
      }
      return by_rows ? i + 1 : s.n - i;
    });
    s.team.sync(); // The search is over.
    if (key == 0) {
      --by_rows;
      continue;
    }
    const int from = by_rows ? key - 1 : s.n - key, to = by_rows ? s.high - 1 : s.low;
    s.high -= by_rows, s.low += 1 - by_rows;
    const auto swap = [](auto& x, auto& y) {
      const auto first = x;
      x = y, y = first;
    };
    share(s.team, 0, s.n, [&](int k) { swap(s.at(k, from), s.at(k, to)); });
    s.team.sync(); // The columns are swapped.
    share(s.team, 0, s.n, [&](int k) { swap(s.at(from, k), s.at(to, k)); });
    if (s.team.rank() == 0) swap(s.order[from], s.order[to]);
    s.team.sync();
  }
}

template <class Team, class At>
__forceinline__ auto norm_of(Team& team, int begin, int end, At at) {
  using R = Real<decltype(at(0))>;
  const R scale = normalizer(largest_of(team, begin, end, [&](int i) { return magnitude(at(i)); }));
  const auto add = [&](int i, R sum) { return sum + abs_squared(at(i) * scale); };
  return sqrt(sum_of<R>(team, begin, end, add)) / scale;
}

// Scales by powers of two until each row has about the norm of its column. As in LAPACK the norms
// include the diagonal, which stops the scaling before it can spoil the eigenvectors.
template <class T, class Team> __forceinline__ void equalize(Similarity<T, Team>& s) {
  using R = Real<T>;
  constexpr R limit = sizeof(R) == 4 ? 0x1p60 : 0x1p500;
  bool changed = true;
#pragma unroll 1
  for (int pass = 0; changed && pass < 200; ++pass) {
    changed = false;
#pragma unroll 1
    for (int i = s.low; i < s.high; ++i) {
      R column = norm_of(s.team, s.low, s.high, [&](int k) { return s.at(k, i); });
      R row = norm_of(s.team, s.low, s.high, [&](int k) { return s.at(i, k); }), f = 1;
      const R before = column + row, so_far = s.factors[i];
      if (column == 0 || row == 0) continue;
#pragma unroll 1
      for (; column < row / 2 && so_far * f < limit; f *= 2) column *= 2, row /= 2;
#pragma unroll 1
      for (; column / 2 >= row && so_far * f > 1 / limit; f /= 2) column /= 2, row *= 2;
      if (column + row >= R(0.95) * before) continue;
      changed = true;
      s.team.sync(); // Every thread has read this row and column.
      share(s.team, 0, s.n, [&](int k) {
        if (k == i) {
          s.factors[i] = so_far * f;
        } else {
          s.at(k, i) = s.at(k, i) * f, s.at(i, k) = s.at(i, k) * normalizer(f);
        }
      });
      s.team.sync();
    }
  }
  s.team.sync();
}

template <class T, class Team> __forceinline__ void reduce_to_hessenberg(Similarity<T, Team>& s) {
  Lanes<1> thread;
#pragma unroll 1
  for (int j = s.low + 1; j + 1 < s.high; ++j) {
    T* const v = s.h[j - 1];
    const auto reflector = find_reflector(s.team, v[j], j + 1, s.high, [&](int i) { return v[i]; });
    rewrite(s.team, v, j + 1, s.high, [&](int i) { return reflector.entry(v[i]); });
    s.team.sync(); // v is whole.
    share(s.team, j, s.n,
          [&](int col) { reflect(thread, s.h[col], v, conj(reflector.tau), j, s.high); });
    s.team.sync(); // The rows are reflected.

    const auto reflect_row = [&](Columns<T> m, int i) {
      const T dot = sum_of<T>(thread, j + 1, s.high,
                              [&](int k, T sum) { return mul_add(m[k][i], v[k], sum); });
      const T factor = reflector.tau * (m[j][i] + dot);
      m[j][i] = m[j][i] - factor;
      share(thread, j + 1, s.high, [&](int k) { m[k][i] = mul_add(-factor, conj(v[k]), m[k][i]); });
    };
    share(s.team, 0, s.high, [&](int i) { reflect_row(s.h, i); });
    if (s.with_vectors) share(s.team, s.low, s.high, [&](int i) { reflect_row(s.z, i); });
    s.team.sync(); // The columns are reflected, and v is no longer needed.
    share(s.team, j, s.high, [&](int i) { v[i] = from_real<T>(i == j ? reflector.beta : 0); });
  }
  s.team.sync();
}
