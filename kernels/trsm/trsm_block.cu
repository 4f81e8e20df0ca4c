// Solves L x = b for order n <= N and few columns: a thread for each row. A block takes as many
// columns, of any matrices, as it has warps for. `b` may be `x`.
//
// L goes by in strips of columns. The warp on the diagonal solves for a strip's unknowns, and the
// warps below it then take them into account. Meanwhile each copies its part of the next strip.
#include "core/rows.cuh"

// A warp's 32 rows of a strip. The odd pitch spreads a row or a column over all banks.
template <class T> struct StripRows {
  static constexpr int kWidth = kStrip<T>, kPitch = kWidth + 1;
  T data[32 * kPitch];

  // Starts copying from (top, left) of L, by element, so that ragged orders cost no more. Entries
  // above the diagonal become zeros, and rows past the last are not to be read.
  __forceinline__ void load(const Window<const T>& l, int top, int left) {
    const int lane = threadIdx.x % 32, height = l.rows - top;
    const bool whole = height >= 32 && left < top;
    if (l.column_major() && height > kRun) {
      const T* from = &l.at(top + lane, left);
      const int wanted = lane < height ? max(0, top + lane - left + 1) : 0;
      whole ? copy<1>(l, lane * kPitch, from, l.col_stride, kWidth, [](int) { return true; })
            : copy<1>(l, lane * kPitch, from, l.col_stride, kWidth,
                      [&](int i) { return i < wanted; });
    } else {
      constexpr int step = 32 / kWidth;
      const int row = lane / kWidth, col = lane % kWidth, at = row * kPitch + col;
      const T* from = &l.at(top + row, left + col);
      const int above = left + col - top - row;
      const unsigned wanted = max(0, l.rows - left - col);
      whole
          ? copy<step * kPitch>(l, at, from, step * l.row_stride, kWidth, [](int) { return true; })
          : copy<step * kPitch>(l, at, from, step * l.row_stride, ceil_div(height, step),
                                [&](int i) { return unsigned(i * step - above) < wanted; });
    }
    commit_copies();
  }

  static constexpr int kRun = 4; // Steps between two tests for the edge.

  // A lane's share: at least `turns` entries, `stride` apart in L and STEP apart here.
  template <int STEP, class Wanted>
  __forceinline__ void copy(const Window<const T>& l, int at, const T* from, long long stride,
                            int turns, Wanted wanted) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i, from += stride) {
      if (i > 0 && i % kRun == 0 && i >= turns) break;
      copy_async(&pack_at<1>(data + at + i * STEP), &pack_at<1>(wanted(i) ? from : l.data),
                 wanted(i));
    }
  }
};

// Solves for the unknowns of lanes `first` on, of which `remaining` exist, and takes them into
// account in the lanes after them. Each lane has its own row of the strip and entry of b.
template <class T, int WIDTH>
__forceinline__ T eliminate(const T (&row)[WIDTH], ScaledDivisor<T> diagonal, T entry, int first,
                            int remaining) {
  const int own = threadIdx.x % 32 - first;
#pragma unroll
  for (int j = 0; j < WIDTH; ++j) {
    if (j % 8 == 0 && j + 1 >= remaining) break;
    const T solved = shuffle<32>(diagonal.divide(entry), first + j);
    if (own > j) entry = mul_add(-solved, row[j], entry);
  }
  return entry;
}

template <class T, int N>
__global__ void __launch_bounds__(N, 1)
    trsm_block(Batch<const T> l_batch, Batch<const T> b, Batch<T> x, int unit_diagonal) {
  constexpr int warps = N / 32, width = kStrip<T>;
  struct Shared {
    alignas(16) T solved[N];
    StripRows<T> staged[warps];
  };
  Shared& shared = shared_memory<Shared>();
  const int n = same(l_batch.rows, l_batch.cols), lane = threadIdx.x % 32;
  const unsigned warp = warp_index<warps>(), team = (n + 31u) / 32, teams = warps / team;
  const unsigned task = blockIdx.x * teams + warp / team, columns = x.cols;
  const unsigned matrix = task / columns, column = task % columns;
  const int top = warp % team * 32, r = top + lane;
  const bool active = warp / team < teams && matrix < l_batch.count;
  const int end = active ? min(top + 32, n) : 0; // Of the columns of L that this warp needs.
  StripRows<T>& staged = shared.staged[warp];
  T* const solved = shared.solved + 32 * warp - top;
  const T* const own_row = staged.data + (min(r, n - 1) - top) * staged.kPitch;

  Window<const T> l = l_batch.window(0);
  T entry{};
  ScaledDivisor<T> diagonal{};
  if (active) {
    l = l_batch[matrix];
    staged.load(l, top, 0);
    T pivot = from_real<T>(1);
    if (r < n) {
      // conj(L) x = b is L conj(x) = conj(b).
      entry = conj_if(b[matrix].at(r, column), l_batch.conj);
      if (!unit_diagonal) pivot = l.at(r, r);
    }
    diagonal = ScaledDivisor<T>::of(pivot);
  }

#pragma unroll 1
  for (int left = 0; left < n; left += width) {
    T row[width];
    if (left < end) {
      finish_loads<32>();
#pragma unroll
      for (int j = 0; j < width; ++j) row[j] = own_row[j];
      __syncwarp(); // Every lane has read its row.
      if (left + width < end) staged.load(l, top, left + width);
      if (left >= top) {
        entry = eliminate(row, diagonal, entry, width < 32 ? left - top : 0, n - left);
        if (unsigned(r - left) < width) solved[r] = diagonal.divide(entry);
      }
    }
    __syncthreads(); // The strip's unknowns are solved.
    if (active && left < top) {
      T known[width], sum{};
      read_row(known, solved + left);
#pragma unroll
      for (int j = 0; j < width; ++j) sum = mul_add(row[j], known[j], sum);
      entry = entry - sum;
    }
  }
  if (r < end) x[matrix].at(r, column) = conj_if(solved[r], l_batch.conj);
}
