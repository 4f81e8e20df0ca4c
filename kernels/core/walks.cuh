// How threads share a copy between shared memory and global memory of any layout. Addresses can
// cost more than the arithmetic between two copies, so each kind of layout has a walk of its own.
#pragma once
#include "core/grid.cuh"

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
  if constexpr (!Global::kSingle) {
    if (global.transposed_if(down).dense()) {
      if (down) return deal_pieces<THREADS, WIDTH, true>(global, true, thread, visit);
      return deal_pieces<THREADS, WIDTH, true>(global, false, thread, visit);
    }
  }
  deal_pieces<THREADS, WIDTH, false>(global, down, thread, visit);
}

template <class T> __forceinline__ bool rows_are_packs(const Window<T>& window) {
  return (window.packed & kAlongRows) && window.cols % kPack<T> == 0;
}

template <int THREADS, class Global, class Visit>
__forceinline__ void for_each_piece(const Global& global, int thread, Visit visit) {
  constexpr int pack = 16 / sizeof(*global.data);
  if (pack > 1 && rows_are_packs(global)) {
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

// Calls move(pack in shared memory, pack in global memory, a triangle, top, left), where the pack
// starts at (top, left) of that triangle. Up to eight threads share a row. `triangle` must be a
// constant, so that only the turns that cross its edge test anything.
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
                                          : triangle.from(row, col),
             top, left);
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
      move(pack_at<1>(row_of(0, row + top) + col), pack_at<1>(away + top), triangle.from(row, col),
           top, 0);
    }
    away += THREADS / 8 * global.col_stride;
  }
}

// Calls take(first, turns) for runs of turns, STEP apart from `first` up to `end`. `turns` is a
// constant, so that a run can be unrolled. There are at most MOST in all.
template <int STEP, int MOST, class Take>
__forceinline__ void in_runs(int first, int end, Take take) {
  constexpr int run = MOST >= 32 ? 8 : 4;
  if constexpr (MOST >= run) {
#pragma unroll 1
    for (; first < end - (run - 1) * STEP; first += run * STEP) take(first, run);
  }
#pragma unroll 1
  for (; first < end; first += STEP) take(first, 1);
}

// A walk for one matrix that may be ragged, in pieces of WIDTH elements at any stride. A thread
// keeps to one column of pieces, so only its loop has to know the edges.
template <int THREADS, class Full, int WIDTH, class T, class RowOf, class Move>
__forceinline__ void walk_rows(const Window<T>& global, RowOf row_of, Triangle triangle,
                               unsigned thread, Move move) {
  constexpr int across = smaller(THREADS, Full::kCols / WIDTH), height = THREADS / across;
#pragma unroll 1
  for (int left = 0; left < Full::kCols; left += across * WIDTH) {
    const int first = thread / across, col = left + thread % across * WIDTH;
    if (col >= global.cols) break;
    T* away = global.data + first * global.row_stride + col * (WIDTH > 1 ? 1 : global.col_stride);
    in_runs<height, Full::kRows / height>(first, global.rows, [&](int row, int turns) {
      const Triangle seen = triangle.from(row, col);
#pragma unroll
      for (int top = 0; top < turns * height; top += height, away += height * global.row_stride) {
        move(pack_at<WIDTH>(row_of(0, row + top) + col), pack_at<WIDTH>(away), seen, top, 0);
      }
    });
  }
}

// The same by element for a matrix that is stored by columns, with a thread keeping to one row.
// Eight threads share a column, since more would meet in the same banks. A single warp accepts
// that, since it would take longer to start on each eight rows than to move them.
template <int THREADS, class Full, class T, class RowOf, class Move>
__forceinline__ void walk_columns(const Window<T>& global, RowOf row_of, Triangle triangle,
                                  unsigned thread, Move move) {
  constexpr bool one_warp = THREADS <= 32;
  constexpr int height = smaller(one_warp ? THREADS : 8, Full::kRows);
  constexpr int width = smaller(one_warp ? THREADS / height : 8, Full::kCols);
  const int first = thread / height % width;
  T* const start = global.data + first * global.col_stride;
  // Every eighth column starts as far into a sector. Rotating the rows by that much gives each
  // eight threads whole sectors.
  const unsigned place = unsigned(reinterpret_cast<size_t>(start)) / sizeof(T);
  const unsigned lead = one_warp ? 0 : (global.row_stride < 0 ? ~place : place) % (32 / sizeof(T));
  const unsigned own = thread / (height * width) * height + thread % height;
  if (THREADS / width > Full::kRows && own >= Full::kRows) return;
#pragma unroll 1
  for (int top = 0; top < Full::kRows; top += THREADS / width) {
    const int row = (top + own - lead) % Full::kRows;
    if (row >= global.rows) continue;
    T* away = start + row * global.row_stride;
    in_runs<width, Full::kCols / width>(first, global.cols, [&](int col, int turns) {
      const Triangle seen = triangle.from(row, col);
#pragma unroll
      for (int left = 0; left < turns * width; left += width, away += width * global.col_stride) {
        move(pack_at<1>(row_of(0, row) + col + left), pack_at<1>(away), seen, 0, left);
      }
    });
  }
}

// Calls `move` for every piece, by the cheapest walk that applies. `Full` is a Room, or void.
template <int THREADS, class Full, class Global, class RowOf, class Move>
__forceinline__ void move_pieces(const Global& global, RowOf row_of, Triangle triangle, int thread,
                                 Move move) {
  constexpr int pack = 16 / sizeof(*global.data);
  constexpr bool has_room = kWalksFull<THREADS, Full, pack>;
  if constexpr (has_room) {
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
    // Shorter rows would leave too many lanes idle, and gain from being dealt across matrices.
    if constexpr (!Global::kSingle && Full::kCols >= 16 * pack) {
      if (rows_are_packs(global)) {
#pragma unroll 1
        for (int matrix = 0; matrix < global.count(); ++matrix) {
          const auto own_row = [&](int, int row) { return row_of(matrix, row); };
          walk_rows<THREADS, Full, pack>(global[matrix], own_row, triangle, thread, move);
        }
        return;
      }
    }
  }
  if constexpr (has_room && Global::kSingle) pin(thread); // Or full tiles pay for these addresses.
  if constexpr (!has_room || !Global::kSingle) {
    for_each_piece<THREADS>(global, thread, [&](auto& away, int matrix, int row, int col) {
      move(pack_at<sizeof(away) / sizeof(*global.data)>(row_of(matrix, row) + col), away,
           triangle.from(row, col), 0, 0);
    });
  } else if (pack > 1 && rows_are_packs(global)) {
    walk_rows<THREADS, Full, pack>(global, row_of, triangle, thread, move);
  } else if (global.column_major()) {
    walk_columns<THREADS, Full>(global, row_of, triangle, thread, move);
  } else {
    walk_rows<THREADS, Full, 1>(global, row_of, triangle, thread, move);
  }
}
