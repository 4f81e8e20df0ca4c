// Householder QR of m x n panels with n <= COLS, by a cooperative launch. Each of a panel's blocks
// holds ROWS rows in registers (qr/slab.cuh), and there are at most kMostBlocks.
// `groups` panels are in work at once. `a` may be `h`, and `mask` gives the Pattern of both.
//
// A block finds its share of a column's norm and of its products with the later columns together,
// so a column needs one exchange. Every block then adds the same shares in the same order.
#include "core/resident.cuh"
#include "qr/slab.cuh"

constexpr int kMostBlocks = 64;

// A block scales its part of the column twice: by the normalizer of its largest entry, to sum the
// squares, and then by this, to a norm below 1, so that its products cannot overflow.
template <class R> __forceinline__ R shrinkage(R squares) {
  return power_of_two<R>(-1 - (max(exponent_of(squares), -120) >> 1));
}

// What the blocks post for one column, in global memory.
template <class T, int COLS> struct Shares {
  using R = Real<T>;
  T* data;
  int blocks;

  __forceinline__ T& diagonal_row(int col) const { return data[col]; }
  __forceinline__ T& dot(int col, int block) const { return data[COLS + col * blocks + block]; }
  __forceinline__ R& largest(int block) const { return reinterpret_cast<R*>(&dot(COLS, 0))[block]; }
  __forceinline__ R& squares(int block) const { return largest(blocks + block); }

  // One warp finds reflector j, and for each block what turns its scaled entries into those of v.
  __forceinline__ Reflector<T> combine(int j, T* weights, bool few) const {
    using Warp = Lanes<32>;
    constexpr int each = kMostBlocks / 32;
    const T alpha = diagonal_row(j);
    R sizes[each], sums[each], most = 0, sum = 0;
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int b = Warp::rank() + 32 * i;
      sizes[i] = b < blocks ? largest(b) : 0, sums[i] = b < blocks ? squares(b) : 0;
      most = fmax(most, sizes[i]);
    }
    most = Warp::largest(most);
    const R scale = Reflector<T>::scale_for(alpha, most);
    // From a block's scale to the column's.
    const auto ratio = [&](int i) { return scale * power_of_two<R>(exponent_of(sizes[i])); };
#pragma unroll
    for (int i = 0; i < each; ++i) sum = fma(sums[i] * ratio(i), ratio(i), sum);
    const auto reflector = Reflector<T>::of(alpha, most, Warp::sum(sum), few);
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const R factor = ratio(i) * normalizer(shrinkage(sums[i]));
      weights[Warp::rank() + 32 * i] = reflector.inverse * factor;
    }
    return reflector;
  }
};

template <class T, int ROWS, int COLS, int LANES, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    qr_resident(const __grid_constant__ Batch<const T> a, const __grid_constant__ Batch<T> h,
                const __grid_constant__ Batch<T> tau, char* scratch, Flags* flags, int groups,
                int mask) {
  using Held = Slab<T, ROWS, COLS, LANES, WARPS>;
  using Team = typename Held::Team;
  // The shares of a product that a lane reads at once: 32 a team, if registers allow.
  constexpr int kFetched = sizeof(T) == 16 ? 1 : Held::kRun;
  struct Shared {
    typename Held::Posted tails[2]; // A warp may post one while others still read the last.
    typename Held::Staged staged;
    T tau[COLS], weights[kMostBlocks];
    Real<T> beta;
  };
  Shared& shared = shared_memory<Shared>();
  Peers<Held::kThreads> peers(flags, ceil_div(a.rows, ROWS));
  const int n = a.cols, steps = min(a.rows, n), top = peers.own * ROWS;
  T* const buffers = *workspace<T[2 * COLS], T[2 * (COLS + 2)]>(scratch, peers.matrix, peers.count);

#pragma unroll 1
  for (unsigned matrix = peers.matrix; matrix < a.count; matrix += groups) {
    shared.staged.load(a[matrix].part(top, 0, ROWS, n), {mask, top});
    finish_loads<Held::kThreads>();
    Held slab(shared.staged, a.rows - top, n);
    __syncthreads(); // No warp still reads A from shared memory.

#pragma unroll 1
    for (int j = 0; j < steps; ++j) {
      const int size = COLS + (COLS + 2) * peers.count, diagonal = j - top;
      const Shares<T, COLS> shares{buffers + peers.buffer() * size, peers.count};
      const bool on_diagonal =
          unsigned(diagonal) < ROWS && Team::rank() == Held::lane_with(diagonal);
      typename Held::Posted& posted = shared.tails[j & 1];
      typename Held::Column v;
      if (slab.warp_has(j)) {
        typename Held::Column column;
        slab.take(column, j);
        const typename Held::Tail tail(v, column, diagonal, normalizer<Real<T>>);
        if (slab.team_has(j)) {
          posted.write([&](int i) { return v[i] * shrinkage(tail.squares); });
          shared.staged.write_above(j, diagonal, column);
          if (on_diagonal) shares.diagonal_row(j) = Held::entry_in(column, diagonal);
          if (Team::rank() == 0) {
            shares.largest(peers.own) = tail.largest, shares.squares(peers.own) = tail.squares;
          }
        }
      }
      __syncthreads(); // The scaled column is posted.
      slab.with_slots(j + 1, [&](auto slots) {
        T dots[slots.value];
        posted.read(v);
        slab.multiply(dots, v);
#pragma unroll
        for (int s = 0; s < slots.value; ++s) {
          const int col = slab.col_of(s);
          if (col > j && Team::rank() == 0) shares.dot(col, peers.own) = dots[s];
          if (col > j && on_diagonal)
            shares.diagonal_row(col) = Held::entry_in(slab.x[s], diagonal);
        }
      });
      peers.exchange();

      // The first blocks' shares are on their way while warp 0 finds the reflector.
      T entries[Held::kSlots], fetched[Held::kSlots][kFetched];
      const auto fetch = [&](int first) {
#pragma unroll
        for (int s = 0; s < Held::kSlots; ++s) {
#pragma unroll
          for (int i = 0; i < kFetched; ++i) {
            const int col = slab.col_of(s), b = first + Team::rank() + i * LANES;
            fetched[s][i] = col > j && b < peers.count ? shares.dot(col, b) : T{};
          }
        }
      };
      fetch(0);
#pragma unroll
      for (int s = 0; s < Held::kSlots; ++s) {
        entries[s] = slab.col_of(s) > j ? shares.diagonal_row(slab.col_of(s)) : T{};
      }
      if (warp_index<WARPS>() == 0) {
        const Reflector<T> reflector = shares.combine(j, shared.weights, has_few_reflectors(a));
        if (threadIdx.x == 0) shared.tau[j] = reflector.tau, shared.beta = reflector.beta;
      }
      __syncthreads(); // The reflector and the weights are in shared memory.

      T dots[Held::kSlots] = {};
#pragma unroll 1
      for (int first = 0; first < peers.count; first += kFetched * LANES) {
        if (first) fetch(first);
#pragma unroll
        for (int i = 0; i < kFetched; ++i) {
          const T weight = conj(shared.weights[first + Team::rank() + i * LANES]);
#pragma unroll
          for (int s = 0; s < Held::kSlots; ++s) dots[s] = mul_add(weight, fetched[s][i], dots[s]);
        }
      }
#pragma unroll
      for (int s = 0; s < Held::kSlots; ++s) dots[s] = entries[s] + Team::sum(dots[s]);
      const T weight = shared.weights[peers.own];
      posted.read(v);
#pragma unroll
      for (int i = 0; i < Held::kOwn; ++i) {
        v[i] = Held::at(i, diagonal) ? from_real<T>(1) : v[i] * weight;
      }
      slab.with_slots(j + 1, [&](auto slots) {
        slab.template subtract<slots.value>(v, conj(shared.tau[j]), dots);
      });
      if (slab.team_has(j)) shared.staged.write_reflector(j, diagonal, shared.beta, v);
    }
    slab.write(shared.staged, steps);
    __syncthreads(); // H is in shared memory.
    shared.staged.store(h[matrix].part(top, 0, ROWS, n), {mask, top});
    if (!top && threadIdx.x < steps) tau[matrix].at(threadIdx.x, 0) = shared.tau[threadIdx.x];
    __syncthreads(); // Shared memory is free for the next panel.
  }
}
