// Right-looking LU, in place, of an m x n matrix with contiguous rows, by a team of blocks that
// have ROWS slots each. Either n = m, or n is smaller and a multiple of kPanel.
//
// Each panel is factored in registers. Outside it a thread has a column, so that accesses to global
// memory are coalesced whatever the alignment.
#pragma once
#include "lu/register_panel.cuh"

template <class T, int ROWS, int WARPS> struct BlockedLU {
  static constexpr int kThreads = 32 * WARPS;
  RegisterPanel<T, ROWS, WARPS> panel;

  // `a` has `first` rows above it, which the pivots count too. team.sync() is a barrier for all.
  template <class Team>
  __forceinline__ void factor(Team& team, const Window<T>& a, const Window<int>& pivots,
                              int first) {
    const int lane = threadIdx.x % 32, above = team.own * team.slab;
#pragma unroll 1
    for (int k = 0;; k += kPanel) {
      const int width = min(kPanel, a.cols - k), height = min(team.slab, a.rows - k - above);
      const bool last = k + width == a.cols;
      const bool in_packs = kPack<T> > 1 && a.packed & kAlongRows && width % kPack<T> == 0;
      const auto load_slab = [&] {
        in_packs ? load<kPack<T>>(a, k + above, k, height, width)
                 : load<1>(a, k + above, k, height, width);
      };

      // P [A11; A21] = [L11; L21] U11
      load_slab();
      int pivot = 0;
      const Column<T> corner(a, k, k + lane);
      panel.factor(team, height, width, [&](int j, int place, const T* u) {
        if (lane == j) pivot = place;
        if (lane >= j && lane < width) corner[j] = u[lane - j];
      });
      if (team.own == 0 && threadIdx.x < width) pivots.at(k + lane, 0) = first + k + pivot;
      team.sync(); // The multipliers and their places are in shared memory, and every slab is read.
      in_packs ? store<kPack<T>>(a, k, height, width) : store<1>(a, k, height, width);
      if (last && k == 0) return;
      team.sync(); // L is in its final order.

      // U12 = L11^-1 P A12
      if (!last) load_slab();
      if (team.own == 0) swap_and_solve(a, k, width);
      if (last) return;
      team.sync(); // The rows are swapped, and U12 is written.

      // A22 -= L21 U12
#pragma unroll 1
      for (int col = k + kPanel + lane; col < a.cols; col += 32) {
        update(Column<T>(a, k + above, col), Column<T>(a, k, col), team.own ? 0 : kPanel, height);
      }
      team.sync(); // A22 is up to date, and the tile is free.
    }
  }

private:
  // A thread moves PIECE entries at a time, and the block this many rows.
  template <int PIECE> static constexpr int kRowsAtOnce = kThreads * PIECE / kPanel;

  // Columns past `width` repeat earlier ones. Ends with a barrier.
  template <int PIECE>
  __forceinline__ void load(const Window<T>& a, int top, int left, int height, int width) {
    const int col = threadIdx.x * PIECE % kPanel;
    const Column<T> from(a, top, left + min(col, width - PIECE));
#pragma unroll 2
    for (int row = threadIdx.x * PIECE / kPanel; row < height; row += kRowsAtOnce<PIECE>) {
      copy_async(&pack_at<PIECE>(panel.tile.row(row) + col), &pack_at<PIECE>(&from[row]), true);
    }
    commit_copies();
    finish_loads<kThreads>();
  }

  // Each row's multipliers go to its place.
  template <int PIECE>
  __forceinline__ void store(const Window<T>& a, int k, int height, int width) {
    const int col = threadIdx.x * PIECE % kPanel;
    const Column<T> to(a, k, k + col);
    if (col >= width) return;
#pragma unroll 2
    for (int row = threadIdx.x * PIECE / kPanel; row < height; row += kRowsAtOnce<PIECE>) {
      const int place = panel.places[row];
      const Pack<T, PIECE> l = pack_at<PIECE>(panel.tile.row(row) + col);
      T* const target = &to[place];
      if (col + PIECE <= place) {
        store_piece(pack_at<PIECE>(target), l);
        continue;
      }
#pragma unroll
      for (int i = 0; i < PIECE - 1; ++i) {
        if (col + i < place) target[i] = l.at[i];
      }
    }
  }

  __forceinline__ void swap_and_solve(const Window<T>& a, int k, int width) {
#pragma unroll 1
    for (int other = threadIdx.x; other < a.cols - width; other += kThreads) {
      const bool right = other >= k;
      const Column<T> column(a, k, right ? other + width : other);
      panel.moves.apply(column, right, [&](int top, auto& x) { substitute(top, x); });
    }
  }

  // Solves for the group of rows at `top`, and takes its terms from the rows below.
  __forceinline__ void substitute(int top, T (&x)[kPanel]) {
    constexpr int group = RowMoves::kGroup;
    const T* const corner = panel.tile.row(top) + top;
#pragma unroll
    for (int band = 0; band < kPanel; band += group) {
      if (band && top + band >= kPanel) continue;
#pragma unroll
      for (int first = 0; first < group; first += kPack<T>) {
#pragma unroll
        for (int i = band; i < band + group; ++i) {
          const Pack<T> l = pack_at<kPack<T>>(corner + panel.tile.offset(i) + first);
#pragma unroll
          for (int j = first; j < first + kPack<T>; ++j) {
            if (j < i) x[i] = mul_add(-x[j], l.at[j - first], x[i]);
          }
        }
      }
    }
  }

  // The warps share the rows from `begin` up to `end`. The terms go in the order of `substitute`,
  // so a row that equals a pivot row cancels exactly.
  __forceinline__ void update(const Column<T>& c, const Column<T>& u12, int begin, int end) {
    constexpr int group = 2 * kPack<T>, step = group * WARPS;
    begin += threadIdx.x / 32 * group;
    if (begin >= end) return;
    T u[kPanel], next[group];
    const auto fetch = [&](int top) {
#pragma unroll
      for (int i = 0; i < group; ++i) next[i] = top + i < end ? c[top + i] : T{};
    };
    fetch(begin);
#pragma unroll
    for (int j = 0; j < kPanel; ++j) u[j] = u12[j];
#pragma unroll 1
    for (int top = begin; top < end; top += step) {
      T sums[group];
#pragma unroll
      for (int i = 0; i < group; ++i) sums[i] = next[i];
      fetch(top + step);
#pragma unroll
      for (int first = 0; first < kPanel; first += kPack<T>) {
#pragma unroll
        for (int i = 0; i < group; ++i) {
          const Pack<T> l = pack_at<kPack<T>>(panel.tile.row(top) + panel.tile.offset(i) + first);
#pragma unroll
          for (int j = 0; j < kPack<T>; ++j) sums[i] = mul_add(-u[first + j], l.at[j], sums[i]);
        }
      }
#pragma unroll
      for (int i = 0; i < group; ++i) {
        if (top + i < end) c[top + i] = sums[i];
      }
    }
  }
};
