// One block solves with LU factors of order n <= ORDER in global memory, for up to kColumns
// columns.
//
// The columns stay in shared memory, and the factors pass through it a few tiles at a time. Up to
// two warps share each tile: they load it, and then take turns at the columns, with a row of the
// tile in each lane.
#pragma once
#include "core/team.cuh"
#include "lu/substitution.cuh"

template <class T, int ORDER, int WARPS> struct BlockSolve {
  static constexpr int kColumns = 16, kThreads = 32 * WARPS;

  // Comes first, and returns the 1-based index of the first pivot that is zero or out of range, or
  // 0.
  __forceinline__ int inspect(const Window<const T>& lu, const Window<const int>& swaps,
                              int origin) {
    const int n = lu.rows;
    int from_end = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < ceil_div(n, 32) * 32; i += kThreads) {
      const T pivot = i < n ? lu.at(i, i) : from_real<T>(1);
      const unsigned partner = i < n ? unsigned(swaps.at(i, 0)) - origin : i;
      divisors[i] = ScaledDivisor<T>::of(pivot), pivots[i] = partner < n ? partner : i;
      if (is_zero(pivot) || partner >= n) from_end = max(from_end, n - i);
    }
    from_end = block.largest(from_end);
    return from_end ? n + 1 - from_end : 0;
  }

  // For one matrix's columns from `left` on. A null `b` is the identity. A `failed` solution is
  // NaN.
  __forceinline__ void solve(const Window<const T>& lu, bool transposed, bool conjugated,
                             const Batch<const T>& b, const Batch<T>& x, unsigned matrix, int left,
                             bool failed) {
    const int n = lu.rows, count = min(kColumns, x.cols - left);
#pragma unroll 1
    for (int i = threadIdx.x; i < n; i += kThreads) places[i] = place_after_swaps(pivots, n, i);
#pragma unroll 1
    for (int col = threadIdx.x / 32; col < count; col += WARPS) {
      columns.row(col)[((n - 1) & -32) + threadIdx.x % 32] = {};
    }
    __syncthreads(); // Every row has its place, and the columns have zeros past their ends.

    // conj(M) X = B is M conj(X) = conj(B).
    for_each_entry(
        b[matrix].part(0, left, n, count), n, count, [&](const T& entry, int row, int col) {
          const T value = b.data ? conj_if(entry, conjugated) : from_real<T>(row == left + col);
          columns.row(col)[transposed ? row : places[row]] = value;
        });
    const unsigned warp = warp_index<WARPS>();
    const bool down = lu.column_major();
    const Loader loader{lu.transposed_if(down), down, int(warp % kSharers * Loader::kLines),
                        int(threadIdx.x % 32), tiles[warp / kSharers].data};
    sweep<false>(loader, n, !transposed, count, warp);
    sweep<true>(loader, n, transposed, count, warp);
    for_each_entry(x[matrix].part(0, left, n, count), n, count, [&](T& entry, int row, int col) {
      const T value = columns.row(col)[transposed ? places[row] : row];
      entry = failed ? not_a_number<T>() : conj_if(value, conjugated);
    });
  }

private:
  static constexpr int kSharers = smaller(WARPS, 2), kTiles = WARPS / kSharers;

  Tile<T, 32, 32> tiles[kTiles];
  Tile<T, kColumns, ORDER> columns; // Each is a row here.
  ScaledDivisor<T> divisors[ORDER];
  alignas(16) int pivots[ORDER];
  int places[ORDER];
  Block<kThreads> block;

  // Neighbouring threads take neighbours in memory.
  template <class U, class Visit>
  static __forceinline__ void for_each_entry(const Window<U>& b, int n, int count, Visit visit) {
    const int shift = b.column_major() ? 0 : 32 - __clz(count - 1), down = kThreads >> shift;
#pragma unroll 1
    for (int col = threadIdx.x & (1 << shift) - 1; col < count; col += 1 << shift) {
      int row = threadIdx.x >> shift;
      U* entry = &b.at(row, col);
#pragma unroll 2
      for (; row < n; row += down, entry += down * b.row_stride) visit(*entry, row, col);
    }
  }

  // A warp's part of each tile: kLines lines that are contiguous in global memory, an entry of each
  // in each lane.
  struct Loader {
    static constexpr int kLines = 32 / kSharers, kPitch = Tile<T, 32, 32>::offset(1);
    Window<const T> lines; // The factors, or if `down` their transpose.
    bool down;
    int first, lane;
    T* tile;

    // Starts copying, with zeros past the edges.
    __forceinline__ void load(int top, int left) const {
      const int line = (down ? left : top) + first, along = down ? top : left;
      const T* entry = &lines.at(line, along + lane);
      int count = lines.rows - line;
      if (count < kLines || along + 32 > lines.cols) {
        const T zeros[kLines] = {};
        write_row(tile + (down ? lane * kPitch + first
                               : (first + lane / kSharers) * kPitch + lane % kSharers * kLines),
                  zeros);
        __syncwarp(); // The zeros land before the copy that overwrites some of them.
        if (along + lane >= lines.cols) count = 0;
      }
      const auto copy = [&](T* to, int apart) {
        const auto next = [&] {
          copy_async(to, entry, true), to += apart, entry += lines.row_stride;
          pin(entry); // Or the offsets of all lines would hold registers.
        };
        if (count >= kLines) {
#pragma unroll
          for (int i = 0; i < kLines; ++i) next();
        } else {
#pragma unroll 2
          for (int i = 0; i < count; ++i) next();
        }
      };
      down ? copy(tile + lane * kPitch + first, 1) : copy(tile + first * kPitch + lane, kPitch);
      commit_copies();
    }
  };

  // Solves with one triangle, a panel of 32 columns at a time. Ends with a barrier.
  template <bool BACKWARD>
  __forceinline__ void sweep(const Loader& loader, unsigned n, bool unit, int count,
                             unsigned warp) {
    constexpr int step = BACKWARD ? -32 : 32;
#pragma unroll 1
    for (unsigned left = BACKWARD ? (n - 1) & -32 : 0; left < n; left += step) {
      const int width = min(32, n - left);
#pragma unroll 1
      for (unsigned first = left; first < n; first += step * kTiles) {
        const unsigned top = first + step * (warp / kSharers);
        if (top < n) loader.load(top, left);
        finish_loads<kThreads>(); // The columns are up to date too.
        if (first == left) {
          solve_diagonal<BACKWARD>(left, width, unit, count, warp);
          if (kTiles > 1) __syncthreads(); // The panel's unknowns are found.
        }
        if (top != left && top < n) {
          update(tiles[warp / kSharers], top, left, width, warp % kSharers, count);
        }
        __syncthreads(); // The tiles are free.
      }
    }
  }

  template <bool BACKWARD>
  __forceinline__ void solve_diagonal(int left, int width, bool unit, int count, int warp) {
    const int lane = threadIdx.x % 32;
    if (count <= 4) {
#pragma unroll 1
      for (int col = warp; col < count; col += WARPS) {
        T& x = columns.row(col)[left + lane];
        x = substitute_across<BACKWARD, 32>(tiles[0].row(lane), divisors[left + lane], unit, x,
                                            width);
      }
    } else if (threadIdx.x < count) {
      const auto row_of = [&](int top, int i) { return tiles[0].row(top) + tiles[0].offset(i); };
      substitute_alone<BACKWARD>(row_of, divisors + left, unit, columns.row(lane) + left, width);
    }
  }

  // X[top:top + 32] -= tile X[left:left + width], for this warp's columns, from `first` on.
  __forceinline__ void update(Tile<T, 32, 32>& tile, int top, int left, int width, int first,
                              int count) {
    if (first >= count) return;
    const int lane = threadIdx.x % 32;
    T row[32];
    read_row(row, tile.row(lane));
#pragma unroll 1
    for (int col = first; col < count; col += kSharers) {
      T* const x = columns.row(col);
      T sums[2] = {};
#pragma unroll
      for (int start = 0; start < 32; start += kGroup) {
        if (start == kGroup && width <= kGroup) break;
        T solved[kGroup];
        read_row(solved, x + left + start);
#pragma unroll
        for (int k = 0; k < kGroup; ++k)
          sums[k % 2] = mul_add(row[start + k], solved[k], sums[k % 2]);
      }
      x[top + lane] = x[top + lane] - (sums[0] + sums[1]);
    }
  }
};
