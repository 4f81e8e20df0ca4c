// A warp's matrices whose rows are not whole packs, but which follow one another without gaps. They
// move in packs all the same, as one run, and lie in shared memory just as they do in global
// memory.
#pragma once
#include "core/tile.cuh"

// Of an order below N, so that shared memory has room for the run and for up to a sector before it.
template <class T, int N, class Global> class DenseRun {
public:
  // Rows of whole packs would meet in the same banks, and do better with padding.
  static __forceinline__ bool suits(const Stack<Global>& stack) {
    const int n = stack.rows;
    if (n % unsigned(kPack<T>) == 0) return false;
    const long long down = stack.row_stride, across = stack.col_stride;
    const Batch<Global>& batch = stack.batch;
    return (min(down, across) == 1) & (max(down, across) == n) &
           (batch.count == 1 | (batch.extents[0] == batch.count) & (stack.spacing() == n * n));
  }

  __forceinline__ DenseRun(T* room, const Stack<Global>& stack)
      : global(stack.first_matrix()), n(stack.rows), count(stack.count()),
        row_bytes(stack.row_stride * sizeof(T)), col_bytes(stack.col_stride * sizeof(T)),
        lead(unsigned(reinterpret_cast<size_t>(global)) / sizeof(T) % kSector),
        shared(room + lead) {
    pin(row_bytes), pin(col_bytes); // Or each address is worked out in elements, and then scaled.
  }

  // A row, as a function from a column to its entry. Any index past the last stands for the last.
  __forceinline__ auto row(int matrix, int index) const {
    int first = __cvta_generic_to_shared(shared + min(matrix, count - 1) * n * n) +
                min(index, n - 1) * row_bytes;
    pin(first); // Or its terms are added again for each entry.
    return [first, this](int col) -> T& {
      return *static_cast<T*>(
          __cvta_shared_to_generic(unsigned(first + min(col, n - 1) * col_bytes)));
    };
  }

  // As load_rows does for a lower triangle.
  __forceinline__ void load_lower() const {
    const Divider line_of(n);
    walk([&](auto& home, auto& away, unsigned place) {
      constexpr int last = sizeof(home) / sizeof(T) - 1;
      const int line = line_of(place), minor = place - line * n, major = line - line_of(line) * n;
      const bool lower =
          row_bytes < col_bytes ? minor + last >= major : minor <= major || minor + last >= n;
      // Shorter rows have too few sectors above the diagonal to be worth the test.
      copy_async(&home, &away, N * sizeof(T) < 192 || lower);
    });
    commit_copies();
  }

  __forceinline__ void store() const {
    walk([](auto piece, auto& away, unsigned) { store_piece(away, piece); });
  }

private:
  static constexpr int kSector = 32 / sizeof(T);
  Global* global;
  int n, count, row_bytes, col_bytes;
  int lead; // The elements of the first sector that come before the run.
  T* shared;

  // Calls move(piece in shared memory, piece in global memory, its place in the run). Whole sectors
  // go in packs, and both ends by element.
  template <class Move> __forceinline__ void walk(Move move) const {
    constexpr int step = 32 * kPack<T>;
    const int lane = threadIdx.x % 32, size = count * n * n;
    const int begin = min(size, -lead & (kSector - 1)), end = begin + ((size - begin) & -kSector);
    const int loose = lane < begin ? lane : lane - begin + end;
    if (loose < size) move(pack_at<1>(shared + loose), pack_at<1>(global + loose), loose);
    in_runs<step, 8>(begin + lane * kPack<T>, end, [&](int first, int turns) {
#pragma unroll
      for (int i = 0; i < turns * step; i += step) {
        move(pack_at<kPack<T>>(shared + first + i), pack_at<kPack<T>>(global + first + i),
             first + i);
      }
    });
  }
};
