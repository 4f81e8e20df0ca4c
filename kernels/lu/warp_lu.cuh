// LU with partial pivoting of order N <= 32, with a row in each lane's registers.
//
// Rows stay in their lanes until the end, and a lane only tracks its row's place. Each update also
// moves the row one register to the left, so the column to eliminate is always the first, and the
// loop over columns need not be unrolled.
#pragma once
#include "core/tile.cuh"
#include "lu/pivoting.cuh"

template <class T, int N> struct WarpLU {
  static constexpr int kCount = 32 / N;
  Tile<T, 32, N> staged;
  alignas(16) T exchange[2 * 32]; // Two pivot rows of each matrix, so that one barrier is enough.

  // For lane r of a matrix: where row r of A ended up, and the row that place r was swapped with.
  struct Moves {
    int place, pivot;
  };

  __forceinline__ auto rows() {
    return [this](int matrix, int row) { return staged.row(matrix * N + row); };
  }
  __forceinline__ T* own_row(int row) { return staged.row(threadIdx.x % 32 / N * N + row); }

  // With `in_haste`, fewer instructions matter more than fetching each sector from L1 only once.
  __forceinline__ void load(const Stack<const T>& a, bool in_haste = false) {
    clear_if<32>(a.rows < N || a.count() < kCount, staged);
    if (!(in_haste ? a.column_major() : in_whole_sectors(a))) {
      return load_rows<32>(rows(), a, Triangle::whole(), threadIdx.x % 32);
    }
    along_own_row(a, [](T* here, const T* there) { copy_async(here, there, true); });
    commit_copies();
  }
  __forceinline__ void store(const Stack<T>& a) {
    if (!in_whole_sectors(a)) return store_rows<32>(a, rows(), Triangle::whole(), threadIdx.x % 32);
    along_own_row(a, [](T* here, T* there) { *there = *here; });
  }

  // Leaves the factors in `staged`. Ends with a warp barrier.
  __forceinline__ Moves factor(int n) {
    LaneSearch<N> search;
    const int r = threadIdx.x % N;
    T row[N];
    read_row(row, own_row(r));
    Moves moves{r < n ? r : -1, r}; // A row past the matrix counts as finished.
    int buffer = threadIdx.x % 32 - r, corner = staged.offset(buffer);
    pin(corner); // Or it is worked out again for each column.
#pragma unroll 1
    for (int j = 0; j < n; ++j, buffer ^= 32) {
      const Real<T> size = fmin(abs_sum(row[0]), moves.place >= j ? infinity<Real<T>>() : -1);
      // The lane rides in the low bits, where it breaks no tie.
      const unsigned best = Candidate<Real<T>>{size, moves.place * N + r}.best(search).row;
      const int chosen = best / N, winner = best % N;
      if (r == j) moves.pivot = chosen;
      moves.place = r == winner ? j : moves.place == j ? chosen : moves.place;

      T* const top = exchange + buffer;
      if (r == winner) {
        for_each_pack(n - j, [&](int first) {
          Pack<T> pack;
#pragma unroll
          for (int k = 0; k < kPack<T>; ++k) pack.at[k] = row[first + k];
          pack_at<kPack<T>>(top + first) = pack;
        });
      }
      __syncwarp(); // The pivot row is posted, and no lane still reads the previous one.
      if (j + r < n) staged.data[corner + staged.offset(winner) + j + r] = top[r];
      if (moves.place > j) {
        const T l = staged.data[corner + staged.offset(r) + j] = multiplier(row[0], top[0]);
        for_each_pack(n - j, [&](int first) {
          const Pack<T> u = pack_at<kPack<T>>(top + first);
#pragma unroll
          for (int k = 0; k < kPack<T>; ++k) {
            if (first + k > 0) row[first + k - 1] = eliminated(row[first + k], l, u.at[k]);
          }
        });
      }
    }
    if (r >= n) moves.place = r;
    __syncwarp(); // Every row is final.
    read_row(row, own_row(r));
    __syncwarp(); // Every row has been read before its place is taken.
    write_row(own_row(moves.place), row);
    __syncwarp(); // The rows are in order.
    return moves;
  }

  // The 1-based number of the first lane of this matrix that is `bad`, or 0. All lanes call it.
  static __forceinline__ int first_of(bool bad) {
    return __ffs(__ballot_sync(kWholeWarp, bad) >> (threadIdx.x % 32 & -N) &
                 kWholeWarp >> (32 - N));
  }

  // This lane's entry on the diagonal, or 1 past it.
  __forceinline__ T pivot(int n) {
    const int r = threadIdx.x % N;
    return r < n ? own_row(r)[r] : from_real<T>(1);
  }

private:
  // Whether the columns are. The lanes can then move a row each, and no sector is fetched twice.
  template <class U> static __forceinline__ bool in_whole_sectors(const Stack<U>& a) {
    return a.packed == kAlongColumns && a.rows % (2 * kPack<T>) == 0;
  }
  template <class U, class Move> __forceinline__ void along_own_row(const Stack<U>& a, Move move) {
    const int matrix = threadIdx.x % 32 / N, r = threadIdx.x % N;
    if (matrix >= a.count() || r >= a.rows) return;
    U* there = a.address(matrix, r, 0);
#pragma unroll 8
    for (int j = 0; j < a.cols; ++j, there += a.col_stride) move(own_row(r) + j, there);
  }

  // The packs that hold the first `count` entries of a row, in groups of 8 entries.
  template <class Visit> static __forceinline__ void for_each_pack(int count, Visit visit) {
#pragma unroll
    for (int first = 0; first < N; first += kPack<T>) {
      if (first && first % 8 == 0 && first >= count) return;
      visit(first);
    }
  }
};
