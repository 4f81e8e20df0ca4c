// The factor of L L^H + V V^H, or with `downdate` of L L^H - V V^H, for V of up to K columns.
//
// Each column j of L is rotated against each column of V so as to clear row j of V. A block is one
// warp and takes 32 rows, a lane for each: it applies the rotations of the rows above as they are
// published, then finds its own. Each matrix is a chain on the board. `old` may be `l`; `board` and
// `rotations` may be null when n <= 32. A bad pivot leaves NaN on the diagonal from there on.
// `last` says that no launch with more vectors follows.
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
      const T s = divided(v, l);
      const R squared = minus_norm(R(1), s), size = squared > 0 ? sqrt(squared) : nan;
      const R c = l < 0 ? -size : size;
      l = isfinite(l) ? l * c : nan;
      return {s, c, isfinite(l) ? 1 / c : nan};
    }
    if (!last && l == 0 && real(v) == 0 && imag(v) == 0) return {v, 1, 0};
    // Scaled, so that nothing is squared out of range. Inf, or nothing but zeros, gives NaN.
    const R scale = fmax(fabs(l), fmax(fabs(real(v)), fabs(imag(v)))), old = l, ratio = l / scale;
    l = scale * sqrt(-minus_norm(-(ratio * ratio), divided(v, scale)));
    if (isinf(l)) l = nan;
    return {divided(v, l), old / l, 0};
  }

  // A downdate uses the new l for the new v: this mixed form is the stable one.
  __forceinline__ void apply(T& l, T& v, bool downdate) const {
    const T rotated = downdate ? mul_add(-conj(s), v, l) * inverse_c : mul_add(conj(s), v, l * c);
    v = mul_add(-s, downdate ? rotated : l, v * c);
    l = rotated;
  }

  static __forceinline__ T divided(T x, R y) {
    if constexpr (kIsComplex<T>) {
      return {x.re / y, x.im / y};
    } else {
      return x / y;
    }
  }
};

template <class T, int K>
__global__ void __launch_bounds__(32)
    update(const T* old_data, Layout old_layout, const T* v_data, Layout v_layout, T* l_data,
           Layout l_layout, Board* board, Rotation<T>* rotations, Batch batch, int n, int k,
           int downdate, int last) {
  static_assert(sizeof(Rotation<T>) <= 3 * sizeof(T), "the launcher allows three elements for one");
  struct Shared {
    Tile<T, 32, 32> tile;
    Rotation<T> rotations[K][32];
    unsigned ticket, ready;
  };
  Shared& shared = shared_memory<Shared>();

  const unsigned ticket = take_ticket(board, shared.ticket), matrix = ticket % batch.count;
  const int lane = threadIdx.x, top = ticket / batch.count * 32, height = min(32, n - top);
  const Window<const T> old = matrix_of(old_data, old_layout, batch, matrix, n, n);
  const Window<const T> vectors = matrix_of(v_data, v_layout, batch, matrix, n, k);
  const Window<T> l = matrix_of(l_data, l_layout, batch, matrix, n, n);
  const auto published = [&](int vector, int column) {
    return rotations + (1ll * matrix * K + vector) * n + column;
  };

  T v[K];
#pragma unroll
  for (int i = 0; i < K; ++i) {
    v[i] = from_real<T>(0);
    if (i < k && lane < height) v[i] = conj_if(vectors.at(top + lane, i), v_layout.conj);
  }

  T* const row = shared.tile.row(lane);
  unsigned known = 0;
#pragma unroll 1
  for (int left = 0; left < top; left += 32) {
    load_tile<32>(shared.tile, old.part(top, left, 32, 32), Triangle::whole());
    store_zeros<32>(l.part(left, top, 32, 32));
    const unsigned* const chain = board->finished + matrix;
    if (known <= left / 32) known = wait_for(chain, chain, left / 32, shared.ready);
    for (int i = 0; i < k; ++i) shared.rotations[i][lane] = *published(i, left + lane);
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
      if (lane == j && top + 32 < n) *published(i, top + j) = rotation;
      if (lane > j) rotation.apply(entry, v[i], downdate);
    }
    row[j] = lane == j ? from_real<T>(diagonal) : entry;
  }
  if (board) publish(board->finished + matrix, top / 32 + 1);
  __syncwarp(); // Every row is rotated.
  store_tile<32>(l.part(top, top, 32, 32), shared.tile, Triangle::lower());
}
