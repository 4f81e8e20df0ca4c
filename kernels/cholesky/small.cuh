// Loads and factors a warp's share of a batch of small matrices, and stores the factors or leaves
// them for a solve. Matrices are staged in their own memory order, and transposed where they need
// it on the way to registers.
#pragma once
#include "cholesky/dense.cuh"
#include "cholesky/lanes.cuh"
#include "core/info.cuh"

// Starts the copy, as a DenseRun if that suits. If not, `staged` is zeroed first where it is
// `ragged`.
template <class Full, class T, class Staged, class RowOf>
__forceinline__ void load_lower(Staged& staged, RowOf row_of, const Stack<const T>& a,
                                bool ragged) {
  using Run = DenseRun<T, Full::kRows, const T>;
  if (Run::suits(a)) return Run(staged.data, a).load_lower();
  const bool swap = a.column_major();
  clear_if<32>(ragged, staged);
  load_rows<32, Full>(row_of, a.transposed_if(swap), Triangle::lower().transposed_if(swap),
                      threadIdx.x % 32);
}

// One thread reads the lower triangle of a matrix that load_lower has brought.
template <int N, class T>
__forceinline__ void read_lower(T (&m)[N * N], Tile<T, 32, N * N>& staged, const Stack<const T>& a,
                                int matrix) {
  using Run = DenseRun<T, N, const T>;
  if (Run::suits(a)) {
    const Run run(staged.data, a);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const auto row = run.row(matrix, i);
#pragma unroll
      for (int j = 0; j < N; ++j) m[i * N + j] = j <= i ? row(j) : T{};
    }
    return;
  }
  const bool swapped = a.column_major();
  read_row(m, staged.row(matrix));
#pragma unroll
  for (int i = 0; i < N; ++i) {
#pragma unroll
    for (int j = 0; j < i; ++j) {
      // Choosing between values, not between places, keeps the matrix in registers.
      const T below = m[i * N + j], above = m[j * N + i];
      m[i * N + j] = swapped ? above : below;
    }
  }
}

// One thread factors the matrix in the lower triangle of `m`, and leaves L there.
// Returns the 1-based index of the first bad pivot below n, or 0.
template <int N, class T>
__forceinline__ int factor_in_thread(T (&m)[N * N], Real<T> (&inverse)[N], int n) {
  int failed = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    Real<T> pivot = real(m[j * N + j]);
#pragma unroll
    for (int k = 0; k < j; ++k) pivot = minus_norm(pivot, m[j * N + k]);
    inverse[j] = inverse_root(pivot);
    if (failed == 0 && j < n && isnan(inverse[j])) failed = j + 1;
    m[j * N + j] = from_real<T>(root_from_inverse(pivot, inverse[j]));
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i <= j) continue; // With a bound that varies, newer compilers leave this loop rolled.
      T entry = m[i * N + j];
#pragma unroll
      for (int k = 0; k < j; ++k) entry = mul_add(-m[i * N + k], conj(m[j * N + k]), entry);
      m[i * N + j] = entry * inverse[j];
    }
  }
  return failed;
}

// A warp's matrices in shared memory. Each has N / ROWS lanes, with ROWS rows in each lane.
template <class T, int N, int ROWS> struct WarpMatrices {
  using Lanes = LaneRows<T, N, ROWS>;
  using Square = Tile<T, N, N>;
  static constexpr int kLanes = Lanes::kLanes, kCount = 32 / kLanes;
  // Each matrix starts kLanes elements further round the banks, so that a row of every matrix can
  // be read at once.
  static constexpr int kPitch = Square::kSize + ((kLanes - Square::kSize) & (kStrip<T> - 1));
  using Full = Room<kCount, N, N>;
  // A lane's rows of L.
  struct Factor {
    Lanes lanes;
    T roots[ROWS];
    Real<T> inverses[ROWS];
  };

  Tile<T, 1, (kCount - 1) * kPitch + Square::kSize> staged;
  union {
    typename Lanes::Exchange exchange;
    RootDivisor<T> diagonals[kCount][N];
  };

  __forceinline__ auto rows() {
    return
        [this](int matrix, int row) { return staged.data + matrix * kPitch + Square::offset(row); };
  }

  __forceinline__ void load(const Stack<const T>& a) {
    load_lower<Full>(staged, rows(), a, a.rows < N || a.count() < kCount);
  }

  // Factors the matrices into `l`, and writes each one's `info` unless that is null. Ends with a
  // warp barrier, after which `staged` is free.
  __forceinline__ void factor(Factor& l, const Stack<const T>& a, Info info) {
    read(l.lanes, a);
    l.lanes.factor(a.rows, exchange);
    __syncwarp(); // No lane still reads the matrices or the exchange.
    bool spoiled = false;
#pragma unroll
    for (int band = 0; band < ROWS; ++band) {
      l.inverses[band] = inverse_root(l.lanes.pivots[band]);
      l.roots[band] = from_real<T>(root_from_inverse(l.lanes.pivots[band], l.inverses[band]));
      spoiled |= is_bad(l, band, a.rows);
    }
    const int failed = __ballot_sync(kWholeWarp, spoiled) ? first_bad_pivot(l, a.rows) : 0;
    if (info && row(0) == 0 && matrix() < a.count()) info.report(a.first + matrix(), failed);
  }

  // Puts L in rows(), or L^T if `swap`, zeros included. Ends with a warp barrier.
  __forceinline__ void write(const Factor& l, bool swap) {
    if (swap) {
#pragma unroll
      for (int i = 0; i < ROWS * N; ++i) across(i / N, i % N) = l.lanes.rows[i / N][i % N];
    } else {
#pragma unroll
      for (int band = 0; band < ROWS; ++band) write_row(home(band), l.lanes.rows[band]);
    }
#pragma unroll
    for (int band = 0; band < ROWS; ++band) home(band)[row(band)] = l.roots[band];
    __syncwarp(); // Every factor is in shared memory.
  }

  // Readies rows() and `diagonals` for solving with L. Ends with a warp barrier.
  __forceinline__ void keep(const Factor& l) {
#pragma unroll
    for (int band = 0; band < ROWS; ++band) diagonals[matrix()][row(band)] = {l.inverses[band]};
    write(l, false);
  }

  __forceinline__ void store(const Stack<T>& to, const Factor& l) {
    using Run = DenseRun<T, N, T>;
    if (!Run::suits(to)) {
      const bool swap = to.column_major();
      write(l, swap);
      return store_rows<32, Full>(to.transposed_if(swap), rows(), Triangle::whole(),
                                  threadIdx.x % 32);
    }
    const Run run(staged.data, to);
#pragma unroll
    for (int band = 0; band < ROWS; ++band) {
      if (row(band) >= to.rows || matrix() >= to.count()) break;
      const auto entry = run.row(matrix(), row(band));
      // Backwards, so that the last column overwrites those past it.
#pragma unroll
      for (int j = N - 1; j >= 0; --j) entry(j) = l.lanes.rows[band][j];
      entry(row(band)) = l.roots[band];
    }
    __syncwarp(); // Every factor is in shared memory.
    run.store();
  }

private:
  // This lane's matrix and rows, and where they are in rows() or its transpose.
  static __forceinline__ unsigned matrix() { return threadIdx.x % 32 / kLanes; }
  static __forceinline__ int row(int band) { return band * kLanes + threadIdx.x % kLanes; }
  __forceinline__ T* home(int band) { return rows()(matrix(), row(band)); }
  __forceinline__ T& across(int band, int j) { return rows()(matrix(), j)[row(band)]; }

  static __forceinline__ bool is_bad(const Factor& l, int band, int n) {
    return row(band) < n && isnan(l.inverses[band]);
  }

  // Its 1-based index, or 0, in the first lane of each matrix.
  static __forceinline__ int first_bad_pivot(const Factor& l, int n) {
    int failed = 0;
#pragma unroll
    for (int band = 0; band < ROWS; ++band) {
      const unsigned votes = __ballot_sync(kWholeWarp, is_bad(l, band, n));
      const int bad = __ffs(votes >> threadIdx.x % 32 & kWholeWarp >> (32 - kLanes));
      if (failed == 0 && bad) failed = band * kLanes + bad;
    }
    return failed;
  }

  __forceinline__ void read(Lanes& lanes, const Stack<const T>& a) {
    using Run = DenseRun<T, N, const T>;
    if (Run::suits(a)) {
      const Run run(staged.data, a);
#pragma unroll
      for (int band = 0; band < ROWS; ++band) {
        const auto entry = run.row(matrix(), row(band));
#pragma unroll
        for (int j = 0; j < N; ++j) lanes.rows[band][j] = entry(j);
        lanes.pivots[band] = real(entry(row(band)));
      }
      return;
    }
    if (a.column_major()) {
#pragma unroll
      for (int i = 0; i < ROWS * N; ++i) lanes.rows[i / N][i % N] = across(i / N, i % N);
    } else {
#pragma unroll
      for (int band = 0; band < ROWS; ++band) read_row(lanes.rows[band], home(band));
    }
#pragma unroll
    for (int band = 0; band < ROWS; ++band) lanes.pivots[band] = real(home(band)[row(band)]);
  }
};
