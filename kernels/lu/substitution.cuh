// Substitution with the lower triangle of a tile in shared memory, or if BACKWARD with the upper.
//
// The tile has order n <= 32, and it and the right-hand sides have zeros from there up to a
// multiple of kGroup. The loops go by such groups, so their cost follows n.
//
// For A^T = U^T L^T P, a kernel gets the factors `transposed`, and for A^H conjugated too. The
// upper triangle is then the `unit` one, and the swaps come last.
#pragma once
#include "core/pivot.cuh"
#include "core/tile.cuh"

constexpr int kGroup = 8;

// Calls visit(first) for each group that has one of the first `count` unknowns, in solving order.
template <bool BACKWARD, int SIZE, class Visit>
__forceinline__ void for_each_group(int count, Visit visit) {
  int first = BACKWARD ? (count - 1) & -SIZE : 0;
#pragma unroll 1
  do {
    visit(first);
    first += BACKWARD ? -SIZE : SIZE;
  } while (BACKWARD ? first >= 0 : first < count);
}

// For a few columns. Lane r of each LANES has row r of the tile, its divisor and entry r of a
// column. Every lane of the warp calls it.
template <bool BACKWARD, int LANES, class T>
__forceinline__ T substitute_across(const T* row, ScaledDivisor<T> divisor, bool unit, T x, int n) {
  constexpr int group = kGroup / 2;
  const int r = threadIdx.x % LANES;
  const auto sweep = [&](auto divide) {
    for_each_group<BACKWARD, group>(n, [&](int first) {
      T entries[group];
      read_row(entries, row + first);
#pragma unroll
      for (int turn = 0; turn < group; ++turn) {
        const int j = BACKWARD ? group - 1 - turn : turn;
        const T solved = shuffle<LANES>(divide(x), first + j);
        if (BACKWARD ? r - first < j : r - first > j) x = mul_add(-solved, entries[j], x);
      }
    });
    return divide(x);
  };
  return unit ? sweep([](T y) { return y; }) : sweep([&](T y) { return divisor.divide(y); });
}

// For many columns. One thread solves for `x`, which is in shared memory.
template <bool BACKWARD, class T, class RowOf>
__forceinline__ void substitute_alone(RowOf row_of, const ScaledDivisor<T>* divisors, bool unit,
                                      T* x, int n) {
  for_each_group<BACKWARD, kGroup>(n, [&](int top) {
    T part[kGroup], entries[kGroup];
    read_row(part, x + top);
#pragma unroll 1
    for (int left = BACKWARD ? top + kGroup : 0; left < (BACKWARD ? n : top); left += kGroup) {
      T solved[kGroup];
      read_row(solved, x + left);
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        read_row(entries, row_of(top, i) + left);
#pragma unroll
        for (int k = 0; k < kGroup; ++k) part[i] = mul_add(-solved[k], entries[k], part[i]);
      }
    }
#pragma unroll
    for (int turn = 0; turn < kGroup; ++turn) {
      const int i = BACKWARD ? kGroup - 1 - turn : turn;
      read_row(entries, row_of(top, i) + top);
#pragma unroll
      for (int k = 0; k < kGroup; ++k) {
        if (BACKWARD ? k > i : k < i) part[i] = mul_add(-part[k], entries[k], part[i]);
      }
      if (!unit) part[i] = divisors[top + i].divide(part[i]);
    }
    write_row(x + top, part);
  });
}

// Where the first n swaps take a row. There are whole packs of them, the last filled up with swaps
// that do nothing.
__forceinline__ int place_after_swaps(const int* pivots, int n, int row) {
#pragma unroll 2
  for (int first = 0; first < n; first += kPack<int>) {
    const Pack<int> partners = pack_at<kPack<int>>(pivots + first);
#pragma unroll
    for (int i = 0; i < kPack<int>; ++i) {
      row = row == first + i ? partners.at[i] : row == partners.at[i] ? first + i : row;
    }
  }
  return row;
}
