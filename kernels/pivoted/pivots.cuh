// The choice of pivots in Cholesky with diagonal pivoting.
//
// Rows never move. Each knows the place to which LAPACK's swaps would have taken it, since the
// first place wins a tie.
//
// As in LAPACK, a row's squares are summed apart from its diagonal entry. Subtracting them one by
// one would leave pivots far smaller than the rounding errors that they then divide.
#pragma once
#include "core/grid.cuh"
#include "core/team.cuh"

// A row and its remaining diagonal entry. A size of infinity reports a failure.
template <class R> struct Candidate {
  R size;
  int place, row;

  static __forceinline__ Candidate none() { return {0, 0x7fffffff, 0}; }

  // As it stands for election: NaN, and whatever is below `floor`, beats all others.
  __forceinline__ Candidate judged(R floor) const {
    return {size > 0 ? size : size >= floor ? 0 : infinity<R>(), place, row};
  }
  __forceinline__ Candidate or_better(const Candidate& other) const {
    return other.size > size || (other.size == size && other.place < place) ? other : *this;
  }
  // Its place after step j has taken `pivot`.
  __forceinline__ int swapped(int j, const Candidate& pivot) const {
    return row == pivot.row ? j : place == j ? pivot.place : place;
  }
  __forceinline__ bool failed() const { return size == infinity<R>(); }
};

template <class Team, class R> __forceinline__ Candidate<R> best_of(Team& team, Candidate<R> own) {
  const R size = team.largest(own.size);
  const int place = -team.largest(own.size == size ? -own.place : -0x7fffffff);
  return {size, place, team.largest(own.place == place ? own.row : 0)};
}

// When to stop and when to fail, from the largest diagonal entry of A. A negative `tol` asks for
// the default.
template <class R> struct Limits {
  double tol;
  R floor;

  __forceinline__ Limits(R largest, int n, double tol)
      : tol(tol < 0 ? double(largest) * kEpsilon<R> * n : tol),
        floor(-sqrt(kEpsilon<R>) * largest) {}

  __forceinline__ bool accepts(const Candidate<R>& pivot) const {
    return pivot.size > tol && !pivot.failed();
  }
};

// A[row, col] of a Hermitian matrix, from its lower triangle.
template <class T> __forceinline__ T hermitian_entry(const Window<const T>& a, int row, int col) {
  return conj_if(a.at(max(row, col), min(row, col)), row < col);
}
