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

// x / divisor by one multiplication; exact while x * divisor < 2^31.
struct Divider {
  unsigned magic;

  __forceinline__ explicit Divider(unsigned divisor) : magic(0x80000000u / divisor + 1) {}
  __forceinline__ unsigned operator()(unsigned x) const { return __umulhi(2 * x, magic); }
};

// Deals the pieces of WIDTH elements to THREADS threads in the order of their addresses, which is
// by columns if `down`, and calls visit(piece in global memory, matrix, row, col). DENSE promises
// that there are no gaps between them.
template <int THREADS, int WIDTH, bool DENSE, class Global, class Visit>
__forceinline__ void deal_pieces(const Global& global, bool down, int thread, Visit visit) {
  constexpr int pack = 16 / sizeof(*global.data);
  const unsigned minors = down ? global.rows : global.cols / WIDTH;
  const unsigned majors = down ? global.cols : global.rows;
  // Going down a column meets the same banks every eight rows, so each eight take another column.
  const unsigned skew = down && minors % 8 == 0 && majors % pack == 0 ? pack - 1 : 0;
  const Divider line_of(minors), matrix_at(majors);
  const int pieces = global.count() * majors * minors;
  const auto start = global.first_matrix();
  // Starting from a 32-byte boundary keeps two requests from sharing a sector of a dense matrix.
  const int lead = WIDTH == 1 ? reinterpret_cast<size_t>(start) % 32 * pack / 16 : 0;
#pragma unroll(DENSE ? 2 : 1)
  for (int first = -lead; first < pieces; first += THREADS) { // All threads stay in step.
    const unsigned piece = first + thread, minor = piece - line_of(piece) * minors;
    const unsigned line = line_of(piece) ^ (minor / 8 & skew);
    const unsigned matrix = Global::kSingle ? 0 : matrix_at(line), major = line - matrix * majors;
    const int row = down ? minor : major, col = down ? major : minor * WIDTH;
    if (piece >= pieces) continue;
    const unsigned place = down ? line * minors + minor : piece * WIDTH;
    visit(pack_at<WIDTH>(DENSE ? start + place : global.address(matrix, row, col)), matrix, row,
          col);
  }
}

template <int THREADS, int WIDTH, class Global, class Visit>
__forceinline__ void walk_pieces(const Global& global, int thread, Visit visit) {
  const bool down = WIDTH == 1 && global.column_major();
  // Tiles come here only at edges, and their kernels are long enough without more loops.
  if constexpr (!Global::kSingle) {
    if (global.transposed_if(down).dense()) {
      if (down) return deal_pieces<THREADS, WIDTH, true>(global, true, thread, visit);
      return deal_pieces<THREADS, WIDTH, true>(global, false, thread, visit);
    }
  }
  deal_pieces<THREADS, WIDTH, false>(global, down, thread, visit);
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

// The room that shared memory has for a copy: COUNT matrices of ROWS x COLS. A copy that fills it
// needs no edge tests, and its addresses are a thread's first ones plus constants.
template <int COUNT, int ROWS, int COLS> struct Room {
  static constexpr int kCount = COUNT, kRows = ROWS, kCols = COLS;

  template <class Global> static __forceinline__ bool filled_by(const Global& global) {
    return global.rows == ROWS && global.cols == COLS && global.evenly_spaced(COUNT);
  }
};

// Whether THREADS threads can deal a Room's packs evenly.
template <int THREADS, class Full, int PACK> constexpr bool kWalksFull = false;
template <int THREADS, int COUNT, int ROWS, int COLS, int PACK>
constexpr bool kWalksFull<THREADS, Room<COUNT, ROWS, COLS>, PACK> =
    COLS >= PACK && !(THREADS & THREADS - 1) && !(ROWS & ROWS - 1) && !(COLS & COLS - 1);

// Calls move(pack in shared memory, pack in global memory, the triangle as seen from that pack).
// Up to eight threads share a row. `triangle` must be a constant, so that only the turns that
// cross its edge test anything.
template <int THREADS, class Full, class Global, class RowOf, class Move>
__forceinline__ void walk_full_rows(const Global& global, RowOf row_of, Triangle triangle,
                                    unsigned thread, Move move) {
  constexpr int pack = 16 / sizeof(*global.data), width = smaller(8 * pack, Full::kCols);
  constexpr int lines = THREADS / (width / pack), height = smaller(lines, Full::kRows);
  constexpr int matrices = lines / height;
  const unsigned line = thread / (width / pack), matrix = line / height, row = line % height;
  const unsigned col = thread % (width / pack) * pack;
  if (matrices > Full::kCount && matrix >= Full::kCount) return;
  auto corner = global.first_matrix() + matrix * global.spacing() + row * global.row_stride + col;
#pragma unroll
  for (int first = 0; first < Full::kCount; first += matrices) {
    auto away = corner;
#pragma unroll
    for (int top = 0; top < Full::kRows; top += height) {
#pragma unroll
      for (int left = 0; left < Full::kCols; left += width) {
        const Triangle turn = triangle.from(top, left);
        move(pack_at<pack>(row_of(matrix + first, row + top) + col + left),
             pack_at<pack>(away + left),
             turn.covers(height, width)   ? Triangle::whole()
             : turn.misses(height, width) ? Triangle::none()
                                          : turn.from(row, col));
      }
      away += height * global.row_stride;
    }
    corner += matrices * global.spacing();
  }
}

// The same by element, for one matrix whose columns are contiguous. Eight threads share a column.
template <int THREADS, class Full, class Global, class RowOf, class Move>
__forceinline__ void walk_full_columns(const Global& global, RowOf row_of, Triangle triangle,
                                       unsigned thread, Move move) {
  const unsigned row = thread % 8;
  auto away = global.first_matrix() + row + thread / 8 * global.col_stride;
#pragma unroll 1
  for (int col = thread / 8; col < Full::kCols; col += THREADS / 8) {
#pragma unroll
    for (int top = 0; top < Full::kRows; top += 8) {
      move(pack_at<1>(row_of(0, row + top) + col), pack_at<1>(away + top),
           triangle.from(row, col).from(top, 0));
    }
    away += THREADS / 8 * global.col_stride;
  }
}

// Calls `move` for every piece, by the cheapest walk that applies. `Full` is a Room, or void.
template <int THREADS, class Full, class Global, class RowOf, class Move>
__forceinline__ void move_pieces(const Global& global, RowOf row_of, Triangle triangle, int thread,
                                 Move move) {
  if constexpr (kWalksFull<THREADS, Full, 16 / sizeof(*global.data)>) {
    if (Full::filled_by(global)) {
      const auto by_rows = [&](Triangle fixed) {
        walk_full_rows<THREADS, Full>(global, row_of, fixed, thread, move);
      };
      if (global.packed & kAlongRows) {
        if (triangle.covers(Full::kRows, Full::kCols)) return by_rows(Triangle::whole());
        if (triangle.offset == 0 && triangle.sign == 1) return by_rows(Triangle::lower());
        if (!Global::kSingle && triangle.offset == 0) return by_rows(Triangle::upper());
      } else if (Full::kCount == 1 && Full::kRows % 8 == 0 && global.packed) {
        return walk_full_columns<THREADS, Full>(global, row_of, triangle, thread, move);
      }
    }
  }
  for_each_piece<THREADS>(global, thread, [&](auto& away, int matrix, int row, int col) {
    move(pack_at<sizeof(away) / sizeof(*global.data)>(row_of(matrix, row) + col), away,
         triangle.from(row, col));
  });
}

// Starts copying a Window or Stack to the rows row_of(matrix, row), as one group of copies.
// Entries outside `triangle` end up initialised but meaningless.
template <int THREADS, class Full = void, class Global, class RowOf>
__forceinline__ void load_rows(RowOf row_of, const Global& from, Triangle triangle, int thread) {
  const auto load = [](auto& home, auto& away, Triangle wanted) {
    copy_async(&home, &away, !wanted.misses(1, sizeof(home) / sizeof(home.at[0])));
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
  const auto store = [](auto piece, auto& away, Triangle kept) {
#pragma unroll
    for (int i = 0; i < sizeof(piece) / sizeof(piece.at[0]); ++i) {
      if (!kept.has(0, i)) piece.at[i] = {};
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

// Takes the short way if `to` is SIZE x SIZE.
template <int THREADS, int SIZE = 0, class T>
__forceinline__ void store_zeros(const Window<T>& to) {
  const Window<T> by_rows = to.transposed_if(to.column_major());
  using Full = Room<1, SIZE, SIZE>;
  if constexpr (kWalksFull<THREADS, Full, kPack<T>>) {
    if (Full::filled_by(by_rows) && by_rows.packed & kAlongRows) {
      return walk_full_rows<THREADS, Full>(
          by_rows, [&](int, int) { return to.data; }, Triangle::whole(), threadIdx.x % THREADS,
          [](auto&, auto& away, Triangle) { store_piece(away, {}); });
    }
  }
  for_each_piece<THREADS>(by_rows, threadIdx.x % THREADS, [](auto& away, int, int, int) {
    __builtin_assume(__isGlobal(&away));
    away = {};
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
