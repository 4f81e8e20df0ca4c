// Solves with a Cholesky factor for a few right-hand sides, with both in shared memory.
#pragma once
#include "cholesky/rhs.cuh"
#include "core/rows.cuh"

// Each group of G lanes overwrites B with L^-1 B, or if BACKWARD with L^-H B, in the columns
// first, first + step, ... Row i of L is at l_row(i), and row i of B at b_row(i). With `conjugate`
// L stands for conj(L). A group that is not `active` reads its L, but leaves B alone.
template <int G, bool BACKWARD, class T, class LRow, class BRow, class Inverse>
__forceinline__ void sweep(LRow l_row, BRow b_row, Inverse inverse_of, int n, int first, int step,
                           int columns, bool conjugate, bool active) {
#pragma unroll 1
  for (int top = 0; top < n; top += G) {
    const int i = top + threadIdx.x % G, row = BACKWARD ? max(0, n - 1 - i) : min(i, n - 1);
    const bool mine = active && i < n;
    const RootDivisor<T> diagonal{inverse_of(row)};
#pragma unroll 1
    for (int left = 0; left <= top; left += G) {
      T coefficients[G];
      const int start = BACKWARD ? n - 1 - left : left;
      if constexpr (!BACKWARD) read_row(coefficients, l_row(row) + left);
#pragma unroll
      for (int j = 0; j < G; ++j) {
        if constexpr (BACKWARD) coefficients[j] = l_row(max(0, start - j))[row];
        coefficients[j] = conj_if(coefficients[j], conjugate != BACKWARD);
      }
      if (left == top) {
#pragma unroll 1
        for (int column = first; column < columns; column += step) {
          T entry = mine ? b_row(row)[column] : T{};
          // Fewer lanes would save less than the tests cost.
          entry = substitute_across_lanes<G == 32 ? 0 : G>(coefficients, diagonal, entry, n - top);
          if (mine) b_row(row)[column] = entry;
        }
      } else if (mine) {
#pragma unroll 1
        for (int column = first; column < columns; column += step) {
          T sum{};
#pragma unroll
          for (int j = 0; j < G; ++j) {
            sum = mul_add(coefficients[j], b_row(BACKWARD ? start - j : start + j)[column], sum);
          }
          b_row(row)[column] = b_row(row)[column] - sum;
        }
      }
    }
    __syncwarp(); // These G rows are solved.
  }
}

// B = (L L^H)^-1 B, with the arguments of `sweep`.
template <int G, class T, class... Arguments>
__forceinline__ void sweep_both_ways(Arguments... arguments) {
  sweep<G, false, T>(arguments...);
  sweep<G, true, T>(arguments...);
}

// One thread overwrites b with (L L^H)^-1 b, STEP rows at a time. Entry i of b is b_at(i), and L
// has room for a multiple of STEP rows. With enough columns to go round, this needs no shuffles and
// a fraction of a sweep's instructions.
template <int STEP, class T, class LRow, class BAt>
__forceinline__ void solve_in_thread(LRow l_row, BAt b_at, const RootDivisor<T>* diagonal, int n,
                                     bool conjugate) {
  T x[STEP], l[STEP];
  // conj(A) x = b is A conj(x) = conj(b).
#pragma unroll 1
  for (int top = 0; top < n; top += STEP) {
#pragma unroll
    for (int i = 0; i < STEP; ++i) x[i] = conj_if(b_at(min(top + i, n - 1)), conjugate);
#pragma unroll 1
    for (int left = 0; left < top; left += STEP) {
      T known[STEP];
#pragma unroll
      for (int k = 0; k < STEP; ++k) known[k] = b_at(left + k);
#pragma unroll
      for (int i = 0; i < STEP; ++i) {
        read_row(l, l_row(top + i) + left);
#pragma unroll
        for (int k = 0; k < STEP; ++k) x[i] = mul_add(-known[k], l[k], x[i]);
      }
    }
    substitute<0, STEP>(x, [&](int i) { return l_row(top + i) + top; }, diagonal + top);
#pragma unroll
    for (int i = 0; i < STEP; ++i) {
      if (top + i < n) b_at(top + i) = x[i];
    }
  }
#pragma unroll 1
  for (int top = (n - 1) / STEP * STEP; top >= 0; top -= STEP) {
    const auto eliminate = [&](int row, T known, int count) {
      read_row(l, l_row(row) + top);
#pragma unroll
      for (int k = 0; k < STEP; ++k) {
        if (k < count) x[k] = mul_add(-known, conj(l[k]), x[k]);
      }
    };
#pragma unroll
    for (int i = 0; i < STEP; ++i) x[i] = b_at(min(top + i, n - 1));
#pragma unroll 4
    for (int row = top + STEP; row < n; ++row) eliminate(row, conj_if(b_at(row), conjugate), STEP);
#pragma unroll
    for (int i = STEP - 1; i >= 0; --i) {
      if (top + i >= n) continue;
      x[i] = diagonal[top + i].divide(x[i]);
      b_at(top + i) = conj_if(x[i], conjugate);
      eliminate(top + i, x[i], i);
    }
  }
}
