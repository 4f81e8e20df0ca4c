// Triangular solution of tiles in shared memory by a whole block, a strip of columns at a time:
// the tile multiply brings the strip up to date, then threads substitute along its rows.
#pragma once
#include "core/multiply.cuh"
#include "core/rows.cuh"

// A right operand like KMajor, with its lines dealt so that a lane's sums come in runs of RUN
// neighbouring columns.
template <class T, int PITCH, int RUN> struct InRuns {
  const T* data;

  // The column of a lane's sum number c, where t = lane % 4.
  static __forceinline__ constexpr int column(int t, int c) {
    return (c / RUN * 4 + t) * RUN + c % RUN;
  }

  template <int COUNT>
  __forceinline__ void load(Pack<T> (&lines)[COUNT], int slot, int pair, int half) const {
    const T* first = data + column(slot / 2, slot & 1) * PITCH + (2 * pair + half) * kPack<T>;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) lines[i] = pack_at<kPack<T>>(first + column(0, 2 * i) * PITCH);
  }
};

// One warp subtracts P Q^T, or P Q^H if `conjugate`, from the 16 x COLS entries at `target`. The
// sum is over at least one strip k from `begin` to `end`, which starts at p(k) and at q(k). All
// three are parts of tiles with N columns.
template <Engine ENGINE, int COLS, int N, class T, class P, class Q>
__forceinline__ void update_band(T* target, P p, Q q, int begin, int end, bool conjugate) {
  // Long runs reach the target without bank conflicts, but would cause them in the FMA's loads.
  constexpr int pitch = N + kPack<T>, run = ENGINE == Engine::fma ? 2 : COLS / 4;
  constexpr int width = smaller(run, kPack<T>), packs = COLS / 4 / width;
  using Right = InRuns<T, pitch, run>;
  target += threadIdx.x % 32 / 4 * pitch + Right::column(threadIdx.x % 4, 0);
  const auto home = [&](int i, int c) -> auto& {
    return pack_at<width>(target + 8 * i * pitch + Right::column(0, c * width));
  };
  Pack<T, width> entries[2][packs]; // Read early, to arrive during the product.
#pragma unroll
  for (int at = 0; at < 2 * packs; ++at) entries[at % 2][at / 2] = home(at % 2, at / 2);

  Accumulator<T, 16, COLS> sum;
  int k = begin;
#pragma unroll 1
  do {
    sum.template multiply<ENGINE>(KMajor<T, pitch>{p(k)}, Right{q(k)}, conjugate);
  } while ((k += kStrip<T>) < end);

#pragma unroll
  for (int at = 0; at < 2 * packs; ++at) {
    const int i = at % 2, c = at / 2;
    Pack<T, width> pack = entries[i][c];
#pragma unroll
    for (int e = 0; e < width; ++e) pack.at[e] = pack.at[e] - sum.at[i][c * width + e];
    home(i, c) = pack;
  }
}

// X[:rows, strip] -= X[:rows, :strip] L[strip, :strip]^T, or ^H if `conjugate`.
template <Engine ENGINE, int THREADS, class T, int ROWS, int N>
__forceinline__ void update_strip(Tile<T, ROWS, N>& x, Tile<T, N, N>& l, int strip, int rows,
                                  bool conjugate) {
  if (strip == 0) return;
#pragma unroll 1
  for (int top = threadIdx.x / 32 * 16; top < rows; top += THREADS / 2) {
    update_band<ENGINE, kStrip<T>, N>(
        x.row(top) + strip, [&](int k) { return x.row(top) + k; },
        [&](int k) { return l.row(strip) + k; }, 0, strip, conjugate);
  }
  __syncthreads(); // The strip is up to date in every row.
}

// X[top:bottom, strip] *= L[strip, strip]^-T, or ^-H if `conjugate`, by the block's first threads.
template <int THREADS, class T, int ROWS, int N, class Divisor>
__forceinline__ void solve_strip(Tile<T, ROWS, N>& x, Tile<T, N, N>& l, const Divisor* diagonal,
                                 int strip, int top, int bottom, bool conjugate) {
  static_assert(THREADS >= ROWS, "a thread for each row");
  const T* corner = l.row(strip) + strip;
  const auto row_of = [&](int j) { return corner + j * (N + kPack<T>); };
  const int row = top + threadIdx.x;
  if (row < bottom) {
    substitute_in_place<kStrip<T>>(x.row(row) + strip, row_of, diagonal + strip, conjugate);
  }
}

// Stores X L^-T, or X L^-H if `conjugate`, in `result`, and leaves it in X too. The last warp
// stores each strip while the first ones solve the next. Every thread calls `solved` once L is
// needed no more, which is before the last store.
template <Engine ENGINE, int THREADS, class T, int ROWS, int N, class Divisor, class Solved>
__forceinline__ void solve_tile(const Window<T>& result, Tile<T, ROWS, N>& x, Tile<T, N, N>& l,
                                const Divisor* diagonal, bool conjugate, Solved solved) {
  constexpr int width = kStrip<T>;
#pragma unroll 1
  for (int strip = 0;; strip += width) {
    const bool more = strip < result.cols;
    if (more) {
      update_strip<ENGINE, THREADS>(x, l, strip, result.rows, conjugate);
      solve_strip<THREADS>(x, l, diagonal, strip, 0, result.rows, conjugate);
    } else {
      solved();
    }
    if (strip > 0 && threadIdx.x >= THREADS - 32) {
      const int last = strip - width;
      int lane = threadIdx.x % 32;
      pin(lane); // Or every warp works out the addresses ahead of the loop.
      store_rows<32, Room<1, ROWS, width>>(
          result.part(0, last, ROWS, width), [&](int, int row) { return x.row(row) + last; },
          Triangle::whole(), lane % 32u);
    }
    if (!more) return;
    __syncthreads(); // The strip is final.
  }
}
