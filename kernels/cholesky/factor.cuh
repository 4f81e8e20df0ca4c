// Cholesky of a tile in shared memory by a whole block, a strip of columns at a time.
#pragma once
#include "core/occupancy.cuh"
#include "core/strips.cuh"

template <class R> __forceinline__ void pin(Complex<R>& x) { pin(x.re), pin(x.im); }

// What every lane knows as column J begins, so that all can work out the next pivot for themselves.
template <class T> struct PivotChain {
  Real<T> pivot; // Of column J.
  T below;       // Entry (J + 1, J), not yet divided by the root.
  Real<T> next;  // Entry (J + 1, J + 1), without column J's term.
};

// Each group of N lanes factors columns J and onward of a matrix whose row r is `row` of lane r,
// with `pivot` the real part of its diagonal entry. Leaves L below the diagonal, and in `pivot` the
// square of L's diagonal. Columns from `n` on may be skipped, which is tested every RUN columns.
// Longer runs overlap more work, and take more registers.
//
// A whole block waits for this, so neither a shuffle nor shared memory comes between two roots. It
// is a recursion because the compiler declines to unroll the largest of the equivalent loops.
template <int RUN, int J, class T, int N>
__forceinline__ void factor_columns(T (&row)[N], Real<T>& pivot, PivotChain<T> chain, int n,
                                    ColumnExchange<T>& shared) {
  const int lane = threadIdx.x % 32, r = lane % N;
  if constexpr (J > 0 && J % RUN == 0) {
    // Left alone, the compiler puts off the updates and runs out of registers for their operands.
#pragma unroll
    for (int k = J; k < N - 1; ++k) pin(row[k]);
    if (J + 1 >= n) return;
  }
  const Real<T> inverse = inverse_root(chain.pivot);
  if constexpr (J > 0) { // The rest of the previous column's update, while the root is on its way.
    const T* column = shared.column[(J - 1) % 2] + (lane - r);
#pragma unroll
    for (int first = (J + 1) / kPack<T> * kPack<T>; first < N - 1; first += kPack<T>) {
      const Pack<T> below = pack_at<kPack<T>>(column + first);
#pragma unroll
      for (int k = first; k < first + kPack<T>; ++k) {
        if (k > J && k < N - 1) row[k] = mul_add(-row[J - 1], conj(below.at[k - first]), row[k]);
      }
    }
  }
  row[J] = row[J] * inverse;
  const Real<T> reduced = minus_norm(pivot, row[J]);
  if (r > J) pivot = reduced;
  if constexpr (J < N - 2) {
    const T below = chain.below * inverse;
    row[J + 1] = mul_add(-row[J], conj(below), row[J + 1]);
    chain = {minus_norm(chain.next, below), shuffle<N>(row[J + 1], J + 2),
             shuffle<N>(reduced, J + 2)};
    shared.column[J % 2][lane] = row[J];
    __syncwarp(); // Column J is whole, and no lane still reads column J - 1.
    factor_columns<RUN, J + 1>(row, pivot, chain, n, shared);
  }
}

template <class T, int N> struct FactorScratch {
  ColumnExchange<T> exchange;
  alignas(16) RootDivisor<T> diagonal[N];

  // After factor_tile, the 1-based index of the first bad pivot, or 0. It spoils all later ones.
  __forceinline__ int first_bad_pivot(int n) const {
    if (!isnan(diagonal[n - 1].inverse)) return 0;
    int good = 0;
#pragma unroll 1
    while (!isnan(diagonal[good].inverse)) ++good;
    return good + 1;
  }
};

// One warp factors the diagonal block of a strip.
template <int RUN, class T, int N>
__forceinline__ void factor_strip(Tile<T, N, N>& a, int strip, int n,
                                  FactorScratch<T, N>& scratch) {
  constexpr int width = kStrip<T>;
  // Lanes past the strip's width repeat the work of the first ones.
  const int r = threadIdx.x % width;
  const T *const top = a.row(strip) + strip, *const second = a.row(strip + 1) + strip;
  const PivotChain<T> chain{real(top[0]), second[0], real(second[1])};
  T* const home = a.row(strip + r) + strip;
  Real<T> pivot = real(home[r]);
  T row[width];
  read_row(row, home);
  factor_columns<RUN, 0>(row, pivot, chain, n - strip, scratch.exchange);
  const Real<T> inverse = inverse_root(pivot);
  if (threadIdx.x < width) {
    write_row(home, row);
    home[r] = from_real<T>(root_from_inverse(pivot, inverse));
    scratch.diagonal[strip + r] = {inverse};
  }
}

// Overwrites the lower triangle of a[:n, :n] with the Cholesky factor of A - X X^H, where X has
// `x_cols` columns, and the upper one with junk. Ends with a barrier. The warps that do not factor
// call `meanwhile` during the first strip, after a barrier if there is an X.
//
// While warp 0 factors a strip's diagonal block, the other warps update the rows below it, and the
// next diagonal block with all earlier columns. So it waits for only one strip's product.
template <Engine ENGINE, int THREADS, int RUN, class T, int N, class Meanwhile>
__forceinline__ void factor_tile(Tile<T, N, N>& a, int n, FactorScratch<T, N>& scratch,
                                 const Tile<T, N, N>& x, int x_cols, Meanwhile meanwhile) {
  constexpr int width = kStrip<T>, warps = THREADS / 32;
  // The columns of X count as those before column 0 of the factor.
  const int start = -x_cols, warp = warp_index<warps>();
  __builtin_assume(0 <= warp && warp < warps); // Most loops over jobs then have one turn.
  const auto rows_from = [&](int row) {
    return [&, row](int k) { return (k < 0 ? x.data + x_cols : a.data) + a.offset(row) + k; };
  };
  // A diagonal block lies in one or two bands of 16 rows. Warps share it in pieces: the last band
  // from left to right, and then the left half of any band above.
  constexpr int bands = ceil_div(width, 16), piece = larger(8, width / 2);
  constexpr int across = width / piece, pieces = across + bands - 1;
  constexpr int helpers = larger(1, warps - 1);
#pragma unroll 1
  for (int strip = 0, applied = start;; applied = strip, strip += width) {
    if (applied < strip) {
#pragma unroll 1
      for (unsigned job = warp; job < pieces; job += warps) {
        const int row = (unsigned(strip) / 16 + bands - 1 - job / across) * 16;
        const int col = strip + job % across * piece;
        if (max(row, col) >= n) continue;
        update_band<ENGINE, piece, N>(a.row(row) + col, rows_from(row), rows_from(col), applied,
                                      strip, true);
      }
      __syncthreads(); // The diagonal block is up to date.
    }
    const int next = strip + width;
    const auto help = [&] {
      if (strip == 0) meanwhile();
#pragma unroll 1
      for (int job = warp - (warps - helpers); start < strip && next < n; job += helpers) {
        const bool ahead = job < bands;
        const int row = 16 * (ahead ? next / 16 + job : ceil_div(next, 16) + job - bands);
        if (!ahead && row >= n) break;
        const int col = ahead ? next : strip;
        update_band<ENGINE, width, N>(a.row(row) + col, rows_from(row), rows_from(col), start,
                                      strip, true);
      }
    };
    if (warp == 0) {
      factor_strip<RUN>(a, strip, n, scratch);
      if constexpr (warps == 1) help();
    } else {
      help();
    }
    __syncthreads(); // The strip's diagonal block is final, and the rest up to date.
    if (next >= n) return;
    solve_strip<THREADS>(a, a, scratch.diagonal, strip, next, n, true);
    __syncthreads(); // The strip is final.
  }
}

// The same without X, for kernels that are short of registers.
template <Engine ENGINE, int THREADS, class T, int N>
__forceinline__ void factor_tile(Tile<T, N, N>& a, int n, FactorScratch<T, N>& scratch) {
  factor_tile<ENGINE, THREADS, 4>(a, n, scratch, a, 0, [] {});
}

// The blocks that should share a multiprocessor, which caps the registers: those of 16 warps.
template <class Shared, int WARPS>
constexpr int kFactorBlocks = kBlocksWithRoom<Shared, ceil_div(16, WARPS)>;
