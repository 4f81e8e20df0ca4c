// A single-precision rank that does not depend on the columns' units
// (algorithms/singular/column_units.py).
//
// D is diagonal, and A D^-1 = U S V^H. The columns of V that the cut-off keeps make W = D V, and M
// is their dual basis: it has their span, and W^H M = I. W and M are in double precision, since
// their condition number is as large as D's.
#pragma once
#include "core/grid.cuh"
#include "svd/exponents.cuh"

__forceinline__ double to_double(float x) { return x; }
__forceinline__ complex128 to_double(complex64 x) { return {x.re, x.im}; }
__forceinline__ float to_single(double x) { return x; }
__forceinline__ complex64 to_single(complex128 x) { return {float(x.re), float(x.im)}; }

template <class T> using Double = decltype(to_double(T{}));

// One matrix's singular values, which count as in divide_by_values.
struct Spectrum {
  Window<const float> s;
  double rtol;

  __forceinline__ float at(int i) const { return i < s.rows ? s.at(i, 0) : 0; }
  __forceinline__ bool keeps(int i) const { return at(i) > rtol * at(0); }
  __forceinline__ bool has_null_space(int columns) const { return !keeps(columns - 1); }
  __forceinline__ int rank() const {
    int kept = 0;
    while (keeps(kept)) ++kept;
    return kept;
  }
};

// One of `parts` groups of `lanes` lanes that share a matrix. All groups of a warp stay together,
// so one that is past the end of the batch has matrix 0 and no work.
struct Group {
  unsigned matrix;
  int part, lane, parts, lanes;
  bool present;

  static __forceinline__ Group of_thread(unsigned count, int parts, int lanes) {
    const auto [matrix, part, lane] = Entry::of_thread(parts, lanes);
    return {matrix < count ? matrix : 0, int(part), int(lane), parts, lanes, matrix < count};
  }
  // Calls visit(j) for this lane's share of [0, n).
  template <class Visit> __forceinline__ void share(int n, Visit visit) const {
#pragma unroll 1
    for (int j = part * lanes + lane; j < (present ? n : 0); j += parts * lanes) visit(j);
  }
  // Combines term(j) over [0, n). With several parts it takes two launches: the first only posts
  // this part's result among those at `posted`, and the last combines them.
  template <class R, class Term, class Combine>
  __forceinline__ R reduce(int n, R* posted, bool last, Term term, Combine combine) const {
    R value = 0;
    if (parts == 1 || !last) {
      share(n, [&](int j) { value = combine(value, term(j)); });
    } else if (present && n > 0) {
#pragma unroll 1
      for (int other = lane; other < parts; other += lanes) value = combine(value, posted[other]);
    }
    value = across(lanes, value, combine);
    if (!last && present && lane == 0) posted[part] = value;
    return value;
  }
};
