// Elimination of kPanel columns with partial pivoting, with a few rows in each thread's registers.
//
// A row stays in its slot, and its thread only tracks its place. Each update moves the row one
// register to the left, so the column to eliminate is always the first. Finished rows and empty
// slots go on computing values that nothing reads, which costs less than testing for them.
#pragma once
#include "core/tile.cuh"
#include "lu/pivoting.cuh"
#include "lu/row_moves.cuh"

using PivotSearch = LaneSearch<32>;

// The best row of a block: what is left of it, the size of its first entry, its place and its slot.
template <class T> struct alignas(16) PivotRow {
  T entries[kPanel];
  Real<T> size;
  int place, source;
};

// One block's ROWS slots. It lives in shared memory.
//
// A Team is the blocks that share the panel. Each takes `slab` rows, from 32 to ROWS. `own` is this
// one's number, `offer()` is where it writes its best row, and `choose(place)` is a barrier that
// gives the best of all and its place.
template <class T, int ROWS, int WARPS> struct RegisterPanel {
  using R = Real<T>;
  static constexpr int kOwn = ROWS / (32 * WARPS);
  // Each stage of this many steps has a loop of its own, over only the columns that are left.
  static constexpr int kStage = kOwn > 2 ? 4 : 8;

  Tile<T, ROWS, kPanel> tile;
  int places[ROWS];
  RowMoves moves;
  R best_sizes[WARPS];
  int best_places[WARPS];

  // Takes `height` rows from the tile, and leaves their multipliers there and their `places`. The
  // first block also lists the `moves`, and calls finish(j, pivot's place, row j of U from its
  // diagonal on) in its first warp. A barrier must follow.
  template <class Team, class Finish>
  __forceinline__ void factor(Team& team, int height, int width, Finish finish) {
    const int lane = threadIdx.x % 32, warp = warp_index<WARPS>();
    const int slot = warp * 32 * kOwn + lane, above = team.own * team.slab;
    const bool busy = warp == 0 || warp * 32 * kOwn < height, leads = warp == 0 && team.own == 0;
    PivotSearch search;
    T rows[kOwn][kPanel] = {};
    int place[kOwn], source = lane;
#pragma unroll
    for (int r = 0; r < kOwn; ++r) {
      const int own = slot + 32 * r;
      place[r] = own < height ? above + own : -1 - own; // No two are equal, so one slot wins.
      if (own < height) read_row(rows[r], tile.row(own));
    }
    if (lane == 0) best_sizes[warp] = -1, best_places[warp] = 0x7fffffff;

#pragma unroll
    for (int start = 0; start < kPanel; start += kStage) {
      const int live = kPanel - start;
#pragma unroll 1
      for (int j = start; j < min(start + kStage, width); ++j) {
        if (busy) {
          const Candidate<R> best = best_row(rows, place, j);
          if (lane == 0) best_sizes[warp] = best.size, best_places[warp] = best.row;
        }
        __syncthreads(); // Every warp has named its best row, and is done with the last pivot row.

        int chosen = 0;
        if (busy) {
          const Candidate<R> best =
              Candidate<R>{best_sizes[lane % WARPS], best_places[lane % WARPS]}.best(search);
          chosen = best.row;
#pragma unroll
          for (int r = 0; r < kOwn; ++r) {
            if (place[r] != chosen) continue;
            PivotRow<T>& offer = team.offer();
            offer.size = best.size, offer.place = chosen, offer.source = above + slot + 32 * r;
#pragma unroll
            for (int first = 0; first < live; first += kPack<T>) {
              Pack<T> pack;
#pragma unroll
              for (int k = 0; k < kPack<T>; ++k) pack.at[k] = rows[r][first + k];
              pack_at<kPack<T>>(offer.entries + first) = pack;
            }
          }
        }
        const PivotRow<T>& top = team.choose(chosen);
        if (!busy) continue;

        // Under a zero pivot the column is zero already.
        const T pivot = is_zero(top.entries[0]) ? from_real<T>(1) : top.entries[0];
        T l[kOwn];
#pragma unroll
        for (int r = 0; r < kOwn; ++r) {
          // A finished row is zero, which would send the division down its slow path.
          l[r] = quotient(place[r] >= j ? rows[r][0] : pivot, pivot);
          place[r] = place[r] == chosen ? j : place[r] == j ? chosen : place[r];
        }
#pragma unroll
        for (int first = 0; first < live; first += kPack<T>) {
          // Without a branch, the assembler forms all complex products at once, and spills.
          constexpr int run = 4 * kPack<T>;
          if (kIsComplex<T> && first >= run && j + first / run * run >= width) continue;
          const Pack<T> u = pack_at<kPack<T>>(top.entries + first);
#pragma unroll
          for (int k = first ? 0 : 1; k < kPack<T>; ++k) {
#pragma unroll
            for (int r = 0; r < kOwn; ++r) {
              rows[r][first + k - 1] = eliminated(rows[r][first + k], l[r], u.at[k]);
            }
          }
        }
#pragma unroll
        for (int r = 0; r < kOwn; ++r) tile.row(slot)[tile.offset(32 * r) + j] = l[r];
        if (leads) {
          if (lane == j) source = top.source;
          finish(j, chosen, top.entries);
        }
      }
    }
#pragma unroll
    for (int r = 0; r < kOwn; ++r) places[slot + 32 * r] = place[r];
    if (leads) moves.sources[lane] = source, moves.places[lane] = place[0];
  }

private:
  // Of this warp's rows, by the rule of Candidate. Their places are in no order.
  static __forceinline__ Candidate<R> best_row(const T (&rows)[kOwn][kPanel],
                                               const int (&place)[kOwn], int j) {
    R sizes[kOwn], largest;
#pragma unroll
    for (int r = 0; r < kOwn; ++r) {
      sizes[r] = fmin(abs_sum(rows[r][0]), place[r] >= j ? infinity<R>() : R(-1));
      largest = r ? fmax(largest, sizes[r]) : sizes[r];
    }
    largest = PivotSearch::largest(largest);
    int first = 0x7fffffff;
#pragma unroll
    for (int r = 0; r < kOwn; ++r) {
      if (sizes[r] == largest) first = min(first, place[r]);
    }
    return {largest, -PivotSearch::largest(-first)};
  }
};
