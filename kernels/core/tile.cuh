// Tiles in shared memory, and coalesced copies between them and global memory of any layout.
#pragma once
#include "core/walks.cuh"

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
#pragma unroll
    for (int first = 0; first < kSize; first += THREADS * kPack<T>) {
      const int i = first + thread * kPack<T>;
      if (first + THREADS * kPack<T> <= kSize || i < kSize) pack_at<kPack<T>>(data + i) = {};
    }
  }
};

// Starts copying a Window or Stack to the rows row_of(matrix, row), as one group of copies.
// Entries outside `triangle` end up initialised but meaningless.
template <int THREADS, class Full = void, class Global, class RowOf>
__forceinline__ void load_rows(RowOf row_of, const Global& from, Triangle triangle, int thread) {
  const auto load = [](auto& home, auto& away, Triangle wanted, int top, int left) {
    constexpr int last = sizeof(home) / sizeof(home.at[0]) - 1;
    copy_async(&home, &away, wanted.has(top, left) || wanted.has(top, left + last));
  };
  move_pieces<THREADS, Full>(from, row_of, triangle, thread, load);
  commit_copies();
}

template <class T, int N> __forceinline__ void store_piece(Pack<T, N>& to, Pack<T, N> piece) {
  if constexpr (N == kPack<T>) {
    store_global(reinterpret_cast<Real<T>*>(&to), reinterpret_cast<Real<T>*>(&piece));
  } else {
    to = piece;
  }
}

// The reverse of load_rows. Entries outside `triangle` are written as zeros.
template <int THREADS, class Full = void, class Global, class RowOf>
__forceinline__ void store_rows(const Global& to, RowOf row_of, Triangle triangle, int thread) {
  const auto store = [](auto piece, auto& away, Triangle kept, int top, int left) {
#pragma unroll
    for (int i = 0; i < sizeof(piece) / sizeof(piece.at[0]); ++i) {
      if (!kept.has(top, left + i)) piece.at[i] = {};
    }
    store_piece(away, piece);
  };
  move_pieces<THREADS, Full>(to, row_of, triangle, thread, store);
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
  load_rows<THREADS, Room<1, SharedTile::kRows, SharedTile::kCols>>(row_of, from, triangle,
                                                                    threadIdx.x % THREADS);
}

template <int THREADS, class SharedTile, class T>
__forceinline__ void store_tile(const Window<T>& to, SharedTile& tile, Triangle triangle) {
  const auto row_of = [&](int, int row) { return tile.row(row); };
  store_rows<THREADS, Room<1, SharedTile::kRows, SharedTile::kCols>>(to, row_of, triangle,
                                                                     threadIdx.x % THREADS);
}

// `to` is at most SIZE x SIZE.
template <int THREADS, int SIZE, class T> __forceinline__ void store_zeros(const Window<T>& to) {
  using Full = Room<1, SIZE, SIZE>;
  const Window<T> by_rows = to.transposed_if(to.column_major());
  const auto nowhere = [&](int, int) { return to.data; };
  const auto store = [](auto&, auto& away, Triangle, int, int) {
    __builtin_assume(__isGlobal(&away)); // The compiler loses track of this in a loop over tiles.
    store_piece(away, {});
  };
  const unsigned thread = threadIdx.x % THREADS;
  if (Full::filled_by(by_rows) && by_rows.packed & kAlongRows) {
    walk_full_rows<THREADS, Full>(by_rows, nowhere, Triangle::whole(), thread, store);
  } else {
    walk_rows<THREADS, Full, 1>(by_rows, nowhere, Triangle::whole(), thread, store);
  }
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
