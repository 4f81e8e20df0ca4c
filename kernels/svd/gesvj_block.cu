// A = U S V^H for matrices with n <= m <= N <= 128, a block of 4 N threads for each
// (svd/preconditioned.cuh). `u` has n columns or m; without it only S is found.
//
// RESIDENT says how many of W and Z are in shared memory; the rest are in `scratch`. During the
// sweeps eight lanes take each pair of columns, in packs, and a step needs one barrier.
#include "svd/preconditioned.cuh"

constexpr int kPairLanes = 8; // Their packs make one row of the banks.

// One lane's packs of a pair of columns, up to COUNT from row `top` on.
template <class T, int COUNT> struct PairPart {
  static constexpr int kRows = COUNT * kStrip<T>;
  Pack<T> x[COUNT], y[COUNT];

  // Calls visit(number, first row) for the packs that start above row `end`.
  template <class Visit> static __forceinline__ void for_each(int top, int end, Visit visit) {
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
      const int row = top + k * kStrip<T> + threadIdx.x % kPairLanes * kPack<T>;
      if (row < end) visit(k, row);
    }
  }
  __forceinline__ void load(const T* first, const T* second, int top, int end) {
    for_each(top, end, [&](int k, int row) {
      x[k] = pack_at<kPack<T>>(first + row), y[k] = pack_at<kPack<T>>(second + row);
    });
  }
  __forceinline__ void store_rotated(T* first, T* second, int top, int end, Rotation<T> rotation) {
    for_each(top, end, [&](int k, int row) {
#pragma unroll
      for (int i = 0; i < kPack<T>; ++i) rotation.apply(x[k].at[i], y[k].at[i]);
      pack_at<kPack<T>>(first + row) = x[k], pack_at<kPack<T>>(second + row) = y[k];
    });
  }
};

// Returns whether they converged.
template <class T, int N, class Problem>
__forceinline__ bool sweep_in_memory(Problem& problem, int sweeps) {
  using R = Real<T>;
  // W stays in registers from its sums to its rotation, if four packs of each column hold it.
  using Part = PairPart<T, smaller(4, N / kStrip<T>)>;
  const int m = problem.m, n = problem.n;
  const int distance = threadIdx.x / kPairLanes + n % 2; // If n is odd, the centre has no pair.
  const RoundRobin robin(n);
  int rows = 2 * distance < robin.steps ? n : 0;
  pin(rows);
  const bool paired = rows;
#pragma unroll 1
  for (int left = sweeps; left > 0; --left) {
    Sweep sweep;
#pragma unroll 1
    for (int step = 0; step < robin.steps; ++step) {
      if (__ballot_sync(kWholeWarp, paired)) {
        const int centre = robin.centre(step);
        const int p = paired ? robin.wrap(centre - distance) : 0;
        const int q = !paired ? 0 : distance ? robin.wrap(centre + distance) : robin.steps;
        T *const x = problem.w_column(p), *const y = problem.w_column(q);
        Part part = {};
        Complex<R> minus_squares = {};
        T xy = {};
#pragma unroll 1
        for (int top = 0; top < n; top += Part::kRows) {
          part.load(x, y, top, rows);
          Part::for_each(top, rows, [&](int k, int) {
#pragma unroll
            for (int i = 0; i < kPack<T>; ++i) {
              minus_squares.re = minus_norm(minus_squares.re, part.x[k].at[i]);
              minus_squares.im = minus_norm(minus_squares.im, part.y[k].at[i]);
              xy = mul_add(conj(part.x[k].at[i]), part.y[k].at[i], xy);
            }
          });
          if (N <= Part::kRows) break;
        }
        const auto [xx, yy] = -Lanes<kPairLanes>::sum(minus_squares);
        Rotation<T> rotation;
        if (sweep.find(rotation, xx, yy, Lanes<kPairLanes>::sum(xy))) {
          const auto rotate = [&](T* first, T* second, int end) {
#pragma unroll 1
            for (int top = 0; top < end; top += Part::kRows) {
              part.load(first, second, top, end);
              part.store_rotated(first, second, top, end, rotation);
            }
          };
          N <= Part::kRows ? part.store_rotated(x, y, 0, n, rotation) : rotate(x, y, n);
          if (problem.u_cols) rotate(problem.z_column(p), problem.z_column(q), m);
        }
      }
      __syncthreads(); // The columns may go to their next pairs.
    }
    if (sweep.was_last(problem.team)) return true;
  }
  return false;
}

template <class T, int N, int RESIDENT>
__global__ void __launch_bounds__(4 * N, 1)
    gesvj_block(Batch<const T> a, const __grid_constant__ Batch<T> u,
                const __grid_constant__ Batch<Real<T>> s, const __grid_constant__ Batch<T> vh,
                const int* given, int* kept, Info info, int stored, int sweeps, char* scratch) {
  constexpr int threads = 4 * N, pitch = N + 4;
  struct alignas(16) Column {
    T at[pitch];
  };
  struct Shared {
    Column columns[larger(1, RESIDENT* N)];
    Ledger<T, N> ledger;
    Block<threads> team;
  };
  auto& [columns, ledger, team] = shared_memory<Shared>();
  const unsigned matrix = blockIdx.x;
  const int m = a.rows, n = a.cols, z_cols = max(n, u.cols);
  T *w = columns[0].at, *z = w + N * pitch;
  if constexpr (RESIDENT < 2) {
    z = workspace<Column, Column>(scratch, matrix, z_cols + (RESIDENT ? 0 : n) - 1)->at;
    if constexpr (RESIDENT == 0) w = z + z_cols * pitch;
  }

  for_each_entry<threads>(
      a[matrix], [&](const T& entry, int, int row, int col) { z[col * pitch + row] = entry; });
  // Zeros fill the last pack of each column.
  const int col = threadIdx.x / 4, extra = threadIdx.x % 4;
  if (col < n && extra < kPack<T> - 1) {
    z[col * pitch + m + extra] = w[col * pitch + n + extra] = from_real<T>(0);
  }
  __syncthreads(); // A has arrived.

  Preconditioned<T, N, 4, pitch, Block<threads>> problem{team, ledger, w, z, m, n, u.cols};
  problem.start(stored);
  problem.finish({given, kept, info}, matrix, sweep_in_memory<T, N>(problem, sweeps));

  if (threadIdx.x < n) s[matrix].at(threadIdx.x, 0) = ledger.values[threadIdx.x];
  if (!u.data) return;
  for_each_entry<threads>(
      u[matrix], [&](T& entry, int, int row, int col) { entry = problem.z_column(col)[row]; });
  for_each_entry<threads>(vh[matrix], [&](T& entry, int, int row, int col) {
    entry = conj(problem.w_column(row)[col]);
  });
}
