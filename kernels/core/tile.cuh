// Tiles in shared memory, and coalesced copies between them and global memory of any layout.
#pragma once
#include "core/grid.cuh"

// Elements in 128 bytes, one row of the banks: the K of a pipeline stage and the width of the
// strips in which tiles are factored and solved.
template <class T> constexpr int kStrip = 8 * kPack<T>;

// Row-major, with 16 bytes of padding after each row (or each 128 bytes of short rows), so that
// packs from eight consecutive rows fall in different banks.
template <class T, int ROWS, int COLS> struct alignas(16) Tile {
  static constexpr int kRows = ROWS, kCols = COLS;
  static constexpr int kRowsPerPad = larger(1, kStrip<T> / COLS);
  static constexpr int kSize = ROWS * COLS + ROWS / kRowsPerPad * kPack<T>;
  T data[kSize];

  static __forceinline__ constexpr int offset(unsigned r) {
    return r * COLS + r / kRowsPerPad * kPack<T>;
  }
  __forceinline__ T* row(unsigned r) { return data + offset(r); }

  template <int THREADS> __forceinline__ void clear(int thread) {
    for (int i = thread * kPack<T>; i < kSize; i += THREADS * kPack<T>) {
      pack_at<kPack<T>>(data + i) = {};
    }
  }
};

template <int N> struct Width {
  static constexpr int kValue = N;
};

// x / divisor by one multiplication; exact while x * divisor < 2^31.
struct Divider {
  unsigned magic;

  __forceinline__ explicit Divider(unsigned divisor) : magic(0x80000000u / divisor + 1) {}
  __forceinline__ unsigned operator()(unsigned x) const { return __umulhi(2 * x, magic); }
};

// Deals the pieces of WIDTH elements to THREADS threads in the order of their addresses.
template <int THREADS, int WIDTH, class Global, class Visit>
__forceinline__ void walk_pieces(const Global& global, int thread, Visit visit) {
  constexpr int pack = 16 / sizeof(*global.data);
  const bool down = WIDTH == 1 && global.column_major();
  const unsigned minors = down ? global.rows : global.cols / WIDTH;
  const unsigned majors = down ? global.cols : global.rows;
  // Going down a column meets the same banks every eight rows, so each eight take another column.
  const unsigned skew = down && minors % 8 == 0 && majors % pack == 0 ? pack - 1 : 0;
  const Divider line_of(minors), matrix_at(majors);
  const int pieces = global.count() * majors * minors;
  // Starting from a 32-byte boundary keeps two requests from sharing a sector of a dense matrix.
  const int lead =
      WIDTH == 1 ? reinterpret_cast<size_t>(global.address(0, 0, 0)) % 32 * pack / 16 : 0;
#pragma unroll 2
  for (int first = -lead; first < pieces; first += THREADS) { // All threads stay in step.
    const unsigned piece = first + thread;
    if (piece >= pieces) continue;
    const unsigned line = line_of(piece), minor = piece - line * minors;
    const unsigned matrix = Global::kSingle ? 0 : matrix_at(line);
    const unsigned major = (line - matrix * majors) ^ (minor / 8 & skew);
    visit(Width<WIDTH>{}, matrix, down ? minor : major, down ? major : minor * WIDTH);
  }
}

template <int THREADS, class Global, class Visit>
__forceinline__ void for_each_piece(const Global& global, int thread, Visit visit) {
  constexpr int pack = 16 / sizeof(*global.data);
  if (pack > 1 && (global.packed & kAlongRows) && global.cols % pack == 0) {
    walk_pieces<THREADS, pack>(global, thread, visit);
  } else {
    walk_pieces<THREADS, 1>(global, thread, visit);
  }
}

// Starts copying a Window or Stack to the rows row_of(matrix, row), as one group of copies.
// Entries outside `triangle` end up initialised but meaningless.
template <int THREADS, class Global, class RowOf>
__forceinline__ void load_rows(RowOf row_of, const Global& from, Triangle triangle, int thread) {
  for_each_piece<THREADS>(from, thread, [&](auto width, int matrix, int row, int col) {
    constexpr int n = decltype(width)::kValue;
    copy_async(&pack_at<n>(row_of(matrix, row) + col), &pack_at<n>(from.address(matrix, row, col)),
               triangle.has(row, col) || triangle.has(row, col + n - 1));
  });
  commit_copies();
}

// The reverse of load_rows. Entries outside `triangle` are written as zeros.
template <int THREADS, class Global, class RowOf>
__forceinline__ void store_rows(const Global& to, RowOf row_of, Triangle triangle, int thread) {
  for_each_piece<THREADS>(to, thread, [&](auto width, int matrix, int row, int col) {
    constexpr int n = decltype(width)::kValue;
    auto piece = pack_at<n>(row_of(matrix, row) + col);
#pragma unroll
    for (int i = 0; i < n; ++i) {
      if (!triangle.has(row, col + i)) piece.at[i] = {};
    }
    pack_at<n>(to.address(matrix, row, col)) = piece;
  });
}

// A barrier for the THREADS that share a tile: one warp, or the whole block.
template <int THREADS> __forceinline__ void sync_group() {
  if constexpr (THREADS == 32) {
    __syncwarp();
  } else {
    __syncthreads();
  }
}

// Gives a tile that a copy will not fill a border of zeros.
template <int THREADS, class SharedTile>
__forceinline__ void clear_if(bool ragged, SharedTile& tile) {
  if (ragged) {
    tile.template clear<THREADS>(threadIdx.x % THREADS);
    sync_group<THREADS>(); // The zeros land before the copy that overwrites some of them.
  }
}

template <int THREADS, class SharedTile, class T>
__forceinline__ void load_tile(SharedTile& tile, const Window<T>& from, Triangle triangle) {
  clear_if<THREADS>(from.rows < tile.kRows || from.cols < tile.kCols, tile);
  const auto row_of = [&](int, int row) { return tile.row(row); };
  load_rows<THREADS>(row_of, from, triangle, threadIdx.x % THREADS);
}

template <int THREADS, class SharedTile, class T>
__forceinline__ void store_tile(const Window<T>& to, SharedTile& tile, Triangle triangle) {
  const auto row_of = [&](int, int row) { return tile.row(row); };
  store_rows<THREADS>(to, row_of, triangle, threadIdx.x % THREADS);
}

template <int THREADS, class T> __forceinline__ void store_zeros(const Window<T>& to) {
  const Window<T> by_rows = to.transposed_if(to.column_major());
  for_each_piece<THREADS>(by_rows, threadIdx.x % THREADS, [&](auto width, int, int row, int col) {
    pack_at<decltype(width)::kValue>(&by_rows.at(row, col)) = {};
  });
}

// Makes every load that the group has started visible to all its threads.
template <int THREADS> __forceinline__ void finish_loads() {
  wait_copies<0>();
  sync_group<THREADS>();
}

// Moves a row between shared memory and registers.
template <class T, int N> __forceinline__ void read_row(T (&values)[N], const T* row) {
#pragma unroll
  for (int first = 0; first < N; first += kPack<T>) {
    const Pack<T> pack = pack_at<kPack<T>>(row + first);
#pragma unroll
    for (int i = 0; i < kPack<T>; ++i) values[first + i] = pack.at[i];
  }
}

template <class T, int N> __forceinline__ void write_row(T* row, const T (&values)[N]) {
#pragma unroll
  for (int first = 0; first < N; first += kPack<T>) {
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < kPack<T>; ++i) pack.at[i] = values[first + i];
    pack_at<kPack<T>>(row + first) = pack;
  }
}
