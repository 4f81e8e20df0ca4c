// The factor of L L^H + V V^H, or with `downdate` of L L^H - V V^H, for V of up to K columns.
//
// Each column j of L is rotated against each column of V so as to clear row j of V. A block is one
// warp and takes 32 rows, a lane for each: it applies the rotations of the rows above as they are
// published, then finds its own. Each matrix has a progress counter. `old` may be `l`; `flags` and
// `rotations` may be null when n <= 32. A bad pivot leaves NaN on the diagonal from there on.
// `last` says that no launch with more vectors follows.
#include "core/occupancy.cuh"
#include "core/scaling.cuh"
#include "core/sync.cuh"
#include "core/tile.cuh"

template <class T> struct Rotation {
  using R = Real<T>;
  T s;
  R c, inverse_c;

  // The rotation that clears v against the diagonal entry l, which it updates. A zero pivot
  // is a failure only for the `last` vector, since a later one may still fill it.
  static __forceinline__ Rotation clearing(R& l, T v, bool downdate, bool last) {
    const R nan = __uint_as_float(0x7fc00000u);
    if (downdate) {
      const T s = v / l;
      const R squared = minus_norm(R(1), s), size = squared > 0 ? sqrt(squared) : nan;
      const R c = l < 0 ? -size : size;
      l = isfinite(l) ? l * c : nan;
      return {s, c, isfinite(l) ? 1 / c : nan};
    }
    if (!last && l == 0 && real(v) == 0 && imag(v) == 0) return {v, 1, 0};
    // Scaled, so that nothing is squared out of range. Inf, or nothing but zeros, gives NaN.
    const R scale = fmax(fabs(l), fmax(fabs(real(v)), fabs(imag(v)))), old = l, ratio = l / scale;
    l = scale * sqrt(-minus_norm(-(ratio * ratio), v / scale));
    if (isinf(l)) l = nan;
    return {v / l, old / l, 0};
  }

  // A downdate uses the new l for the new v: this mixed form is the stable one.
  __forceinline__ void apply(T& l, T& v, bool downdate) const {
    const T rotated = downdate ? mul_add(-conj(s), v, l) * inverse_c : mul_add(conj(s), v, l * c);
    v = mul_add(-s, downdate ? rotated : l, v * c);
    l = rotated;
  }
};

template <class T, int K> struct Shared {
  Tile<T, 32, 32> tile;
  Rotation<T> rotations[K][32];
  unsigned ticket, ready;
};

template <class T, int K>
__global__ void __launch_bounds__(32, kBlocksWithRoom<Shared<T, K>, 16>)
    update(Batch<const T> old_batch, Batch<const T> v_batch, Batch<T> l_batch, Flags* flags,
           char* rotations, int downdate, int last) {
  declare_tasks<1, 32>();
  const int n = same(old_batch.rows, old_batch.cols, l_batch.rows, l_batch.cols), k = v_batch.cols;
  auto& shared = shared_memory<Shared<T, K>>();

  const unsigned ticket = take_ticket(flags, shared.ticket), matrix = ticket % old_batch.count;
  const int lane = threadIdx.x, top = ticket / old_batch.count * 32, height = min(32, n - top);
  const Window<const T> old = old_batch[matrix], vectors = v_batch[matrix];
  const Window<T> l = l_batch[matrix];
  // The rotation of column j against vector i is entry i n + j.
  Rotation<T>* const published = workspace<Rotation<T>, Rotation<T>[K]>(rotations, matrix, n);

  T v[K];
#pragma unroll
  for (int i = 0; i < K; ++i) {
    v[i] = from_real<T>(0);
    if (i < k && lane < height) v[i] = conj_if(vectors.at(top + lane, i), v_batch.conj);
  }

  T* const row = shared.tile.row(lane);
  unsigned known = 0;
#pragma unroll 1
  for (int left = 0; left < top; left += 32) {
    load_tile<32>(shared.tile, old.part(top, left, 32, 32), Triangle::whole());
    store_zeros<32, 32>(l.part(left, top, 32, 32));
    const unsigned* const counter = flags->progress + matrix;
    if (known <= left / 32) known = wait_for(counter, counter, left / 32, shared.ready);
    for (int i = 0; i < k; ++i) shared.rotations[i][lane] = published[i * n + left + lane];
    finish_loads<32>();
#pragma unroll 1
    for (int first = 0; first < 32; first += kPack<T>) {
      Pack<T> pack = pack_at<kPack<T>>(row + first);
#pragma unroll
      for (int j = 0; j < kPack<T>; ++j) {
#pragma unroll
        for (int i = 0; i < K; ++i) {
          if (i < k) shared.rotations[i][first + j].apply(pack.at[j], v[i], downdate);
        }
      }
      pack_at<kPack<T>>(row + first) = pack;
    }
    __syncwarp(); // Every row is rotated.
    store_tile<32>(l.part(top, left, 32, 32), shared.tile, Triangle::whole());
    __syncwarp(); // The tile is free again.
  }

  load_tile<32>(shared.tile, old.part(top, top, 32, 32), Triangle::lower());
  finish_loads<32>();
#pragma unroll 1
  for (int j = 0; j < height; ++j) {
    T entry = row[j];
    Real<T> diagonal = shuffle<32>(real(entry), j);
#pragma unroll
    for (int i = 0; i < K; ++i) {
      if (i >= k) continue;
      const auto rotation =
          Rotation<T>::clearing(diagonal, shuffle<32>(v[i], j), downdate, last && i == k - 1);
      if (lane == j && top + 32 < n) published[i * n + top + j] = rotation;
      if (lane > j) rotation.apply(entry, v[i], downdate);
    }
    row[j] = lane == j ? from_real<T>(diagonal) : entry;
  }
  if (flags) publish(flags->progress + matrix, top / 32 + 1);
  __syncwarp(); // Every row is rotated.
  store_tile<32>(l.part(top, top, 32, 32), shared.tile, Triangle::lower());
}
