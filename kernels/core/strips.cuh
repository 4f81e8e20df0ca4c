// Triangular solution of tiles in shared memory by a whole block, a strip of columns at a time:
// the tile multiply brings the strip up to date, then threads substitute along its rows.
#pragma once
#include "core/multiply.cuh"
#include "core/rows.cuh"

// An operand of the tensor engines that loads each half of a strip while the half before it is
// multiplied. A product of 16 rows has too few mma to hide its loads otherwise.
template <class T, class Lines, int COUNT> struct LoadedAhead {
  Lines now, next;
  bool more; // Whether `next` will be multiplied.
  mutable Pack<T> ahead[COUNT];

  __forceinline__ explicit LoadedAhead(Lines first) : next(first) {
    first.load(ahead, threadIdx.x % 32 / 4, threadIdx.x % 4, 0);
  }
  __forceinline__ void advance(Lines after, bool wanted) { now = next, next = after, more = wanted; }

  __forceinline__ void load(Pack<T> (&lines)[COUNT], int slot, int pair, int half) const {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) lines[i] = ahead[i];
    if (half == 0) now.load(ahead, slot, pair, 1);
    if (half == 1 && more) next.load(ahead, slot, pair, 0);
  }
};

// One warp subtracts P Q^T, or P Q^H if `conjugate`, from the 16 x COLS entries at `target`. The sum
// is over at least one strip k from `begin` to `end`, which starts at p(k) and at q(k). All three
// are parts of tiles with N columns.
template <Engine ENGINE, int COLS, int N, class T, class P, class Q>
__forceinline__ void update_band(T* target, P p, Q q, int begin, int end, bool conjugate) {
  constexpr int pitch = N + kPack<T>;
  using Lines = KMajor<T, pitch>;
  Accumulator<T, 16, COLS> sum;
  int k = begin;
  if constexpr (ENGINE == Engine::fma) {
#pragma unroll 1
    do {
      sum.template multiply<ENGINE>(Lines{p(k)}, Lines{q(k)}, conjugate);
    } while ((k += kStrip<T>) < end);
  } else {
    LoadedAhead<T, Lines, 2> left({p(k)});
    LoadedAhead<T, Lines, COLS / 8> right({q(k)});
#pragma unroll 1
    do {
      k += kStrip<T>;
      left.advance({p(k)}, k < end), right.advance({q(k)}, k < end);
      sum.template multiply<ENGINE>(left, right, conjugate);
    } while (k < end);
  }
  // All reads come first, or each would wait for the write before it.
  T entries[COLS / 2];
  int at = 0;
  sum.template for_each_pack<Lines, Lines>([&](int row, int col, auto pack) {
    pack = pack_at<sizeof(pack) / sizeof(T)>(target + row * pitch + col);
#pragma unroll
    for (const T& entry : pack.at) entries[at++] = entry;
  });
  at = 0;
  sum.template for_each_pack<Lines, Lines>([&](int row, int col, auto pack) {
#pragma unroll
    for (T& entry : pack.at) entry = entries[at++] - entry;
    pack_at<sizeof(pack) / sizeof(T)>(target + row * pitch + col) = pack;
  });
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

// X[top:bottom, strip] *= L[strip, strip]^-T, or ^-H if `conjugate`.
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
  __syncthreads(); // The strip is final.
}

// X[:rows, :cols] *= L^-T, or L^-H if `conjugate`. Ends with a barrier.
template <Engine ENGINE, int THREADS, class T, int ROWS, int N, class Divisor>
__forceinline__ void solve_tile(Tile<T, ROWS, N>& x, Tile<T, N, N>& l, const Divisor* diagonal,
                                int rows, int cols, bool conjugate) {
#pragma unroll 1
  for (int strip = 0; strip < cols; strip += kStrip<T>) {
    update_strip<ENGINE, THREADS>(x, l, strip, rows, conjugate);
    solve_strip<THREADS>(x, l, diagonal, strip, 0, rows, conjugate);
  }
}
