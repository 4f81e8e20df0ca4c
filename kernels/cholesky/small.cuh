// Loads and factors a warp's share of a batch of small matrices, for the kernels that go on to
// store the factors or to solve with them. Matrices are staged in their own memory order, and
// transposed where they need it on the way to registers.
#pragma once
#include "cholesky/lanes.cuh"
#include "core/info.cuh"

// Starts the copy, with `staged` zeroed first if the copy will not fill it.
template <class Full, class T, class Staged, class RowOf>
__forceinline__ void load_lower(Staged& staged, RowOf row_of, const Stack<const T>& a,
                                bool ragged) {
  const bool swap = a.column_major();
  clear_if<32>(ragged, staged);
  load_rows<32, Full>(row_of, a.transposed_if(swap), Triangle::lower().transposed_if(swap),
                      threadIdx.x % 32);
}

// One thread factors the row-major N x N matrix at `staged`, or its transpose if `swapped`. L ends
// up in both triangles of `m`. Returns the 1-based index of the first bad pivot below n, or 0.
template <int N, class T>
__forceinline__ int factor_in_thread(T (&m)[N * N], Real<T> (&inverse)[N], const T* staged,
                                     bool swapped, int n) {
  read_row(m, staged);
#pragma unroll
  for (int i = 0; i < N; ++i) {
#pragma unroll
    for (int j = 0; j < i; ++j) {
      // Choosing between values, not between places, keeps the matrix in registers.
      const T below = m[i * N + j], above = m[j * N + i];
      m[i * N + j] = swapped ? above : below;
    }
  }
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
      m[i * N + j] = m[j * N + i] = entry * inverse[j];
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

  // Overwrites each matrix with L, or with L^T if `swap_out`, zeros included, and writes its `info`
  // unless that is null. Ends with a warp barrier.
  __forceinline__ void factor(const Stack<const T>& a, bool swap_out, Info info) {
    const unsigned lane = threadIdx.x % 32, matrix = lane / kLanes, r = lane % kLanes;
    const auto home = [&](int band) { return rows()(matrix, band * kLanes + r); };
    const auto across = [&](int band, int j) -> T& { return rows()(matrix, j)[band * kLanes + r]; };
    Lanes lanes;
    if (a.column_major()) {
#pragma unroll
      for (int i = 0; i < ROWS * N; ++i) lanes.rows[i / N][i % N] = across(i / N, i % N);
    } else {
#pragma unroll
      for (int band = 0; band < ROWS; ++band) read_row(lanes.rows[band], home(band));
    }
#pragma unroll
    for (int band = 0; band < ROWS; ++band)
      lanes.pivots[band] = real(home(band)[band * kLanes + r]);
    lanes.factor(a.rows, exchange);
    __syncwarp(); // No lane still reads the matrices or the exchange.
    if (swap_out) {
#pragma unroll
      for (int i = 0; i < ROWS * N; ++i) across(i / N, i % N) = lanes.rows[i / N][i % N];
    } else {
#pragma unroll
      for (int band = 0; band < ROWS; ++band) write_row(home(band), lanes.rows[band]);
    }
    int failed = 0;
#pragma unroll
    for (int band = 0; band < ROWS; ++band) {
      const int row = band * kLanes + r;
      const Real<T> inverse = inverse_root(lanes.pivots[band]);
      diagonals[matrix][row] = {inverse};
      home(band)[row] = from_real<T>(root_from_inverse(lanes.pivots[band], inverse));
      const unsigned votes = __ballot_sync(kWholeWarp, row < a.rows && isnan(inverse));
      const int bad = __ffs(votes >> lane & kWholeWarp >> (32 - kLanes));
      if (failed == 0 && bad) failed = band * kLanes + bad;
    }
    if (info && r == 0 && matrix < a.count()) info.report(a.first + matrix, failed);
    __syncwarp(); // Every factor is in shared memory.
  }
};
