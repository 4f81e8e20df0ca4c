// A = U S V^H for matrices with n <= m <= N <= 32, N lanes for each (svd/preconditioned.cuh).
// `u` has n columns or m; without it only S is found.
//
// During the sweeps a lane keeps a column of W and of Z in registers, and gets its partner's by
// shuffles, so no sum crosses lanes. A warp never meets the other warps.
#include "svd/preconditioned.cuh"

// Returns whether they converged. A matrix that has, and waits for the others in its warp, is
// rotated by the identity, which changes none of its digits.
template <class T, int N, class Problem>
__forceinline__ bool sweep_in_registers(Problem& problem, int sweeps) {
  using R = Real<T>;
  const int m = problem.m, n = problem.n, own = problem.own();
  const bool present = own < n, with_vectors = problem.u_cols;
  T *const w_home = problem.w_column(present ? own : 0), *const z_home =
                                                             problem.z_column(present ? own : 0);
  T w[N], z[N];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    w[i] = present && i < n ? w_home[i] : from_real<T>(0);
    z[i] = present && i < m && with_vectors ? z_home[i] : from_real<T>(0);
  }

  const RoundRobin robin(n);
  bool done = false;
#pragma unroll 1
  for (int left = sweeps; left > 0 && __ballot_sync(kWholeWarp, !done); --left) {
    Sweep sweep;
#pragma unroll 1
    for (int step = 0; step < robin.steps; ++step) {
      const int centre = robin.centre(step);
      const int partner = !present             ? own
                          : own == robin.steps ? centre
                          : own != centre      ? robin.wrap(step - own)
                          : n > robin.steps    ? robin.steps
                                               : own;
      T theirs[N], dots[2] = {};
      R sums[2] = {};
#pragma unroll
      for (int i = 0; i < N; ++i) {
        theirs[i] = shuffle<N>(w[i], partner);
        dots[i % 2] = mul_add(conj(w[i]), theirs[i], dots[i % 2]);
        sums[i % 2] = minus_norm(sums[i % 2], w[i]);
      }
      // Both lanes must find the same rotation, and complex products round differently in each.
      const bool first = own < partner;
      T xy = dots[0] + dots[1];
      if constexpr (kIsComplex<T>) xy = shuffle<N>(xy, min(own, partner));
      const R mine = -(sums[0] + sums[1]), other = shuffle<N>(mine, partner);
      Rotation<T> rotation;
      const bool turns = sweep.find(rotation, first ? mine : other, first ? other : mine,
                                    done || partner == own ? from_real<T>(0) : xy);
      if (!__ballot_sync(kWholeWarp, turns)) continue;

      // This lane's half of Rotation::apply.
      const T s = first ? -conj(rotation.s) : rotation.s;
      const T tau = first ? rotation.tau : -conj(rotation.tau);
      const auto rotated = [&](T x, T y) { return mul_add(s, mul_add(tau, x, y), x); };
#pragma unroll
      for (int i = 0; i < N; ++i) w[i] = rotated(w[i], theirs[i]);
      if (!with_vectors) continue;
#pragma unroll
      for (int i = 0; i < N; ++i) z[i] = rotated(z[i], shuffle<N>(z[i], partner));
    }
    done = sweep.was_last(problem.team);
  }

#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (present && i < n) w_home[i] = w[i];
    if (present && i < m && with_vectors) z_home[i] = z[i];
  }
  __syncwarp(); // The columns are back with their owners.
  return done;
}

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    gesvj_warp(Batch<const T> a, const __grid_constant__ Batch<T> u,
               const __grid_constant__ Batch<Real<T>> s, const __grid_constant__ Batch<T> vh,
               const int* given, int* kept, int* info, int stored, int sweeps) {
  constexpr int count = 32 / N, pitch = N + 1; // An odd pitch has no bank conflicts.
  struct Shared {
    T w[count][N * pitch], z[count][N * pitch];
    Ledger<T, N> ledgers[count];
  };
  Shared& shared = shared_memory<Shared[WARPS]>()[threadIdx.x / 32];
  const unsigned first = first_of_warp<WARPS, count>(), own = threadIdx.x % 32 / N;
  if (first >= a.count) return;
  const bool present = first + own < a.count;

  for_each_entry<32>(a.stack(first, count), [&](const T& entry, int at, int row, int col) {
    copy_async(&shared.z[at][col * pitch + row], &entry, true);
  });
  commit_copies();
  finish_loads<32>();

  Lanes<N> team;
  Preconditioned<T, N, 1, pitch, Lanes<N>> problem{
      team, shared.ledgers[own], shared.w[own], shared.z[own], a.rows, a.cols, u.cols};
  problem.start(stored, present);
  const bool converged = sweep_in_registers<T, N>(problem, sweeps);
  problem.finish({given, kept, info}, first + own, present, converged);

  for_each_entry<32>(s.stack(first, count), [&](Real<T>& entry, int at, int row, int) {
    entry = shared.ledgers[at].values[row];
  });
  if (!u.data) return;
  for_each_entry<32>(u.stack(first, count), [&](T& entry, int at, int row, int col) {
    entry = shared.z[at][shared.ledgers[at].order[col] * pitch + row];
  });
  for_each_entry<32>(vh.stack(first, count), [&](T& entry, int at, int row, int col) {
    entry = conj(shared.w[at][shared.ledgers[at].order[row] * pitch + col]);
  });
}
