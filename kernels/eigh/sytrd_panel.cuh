// Takes `width` <= 16 columns of a Hermitian A of order n <= N to tridiagonal form, from column
// `first` on. It leaves the rest of A to be updated by a product: A -= V W^H + W V^H. Until then A
// is only read, once for each column, and corrected by the V and W so far.
//
// `a` is the lower triangle, column-major. `panel` has the columns of V, W and V again, so that
// both factors of that product are parts of it. Each column of either is the last n of `pitch`
// entries, which are whole packs. `bands` has the diagonal and the subdiagonal as its rows.
//
// Each block of a matrix has all of v, and a slice of the rows of V and W. An `Exchange` passes on
// what the others need, twice for each column.
#pragma once
#include "core/occupancy.cuh"
#include "core/reflector.cuh"
#include "eigh/hermitian_product.cuh"

// Entries 2 s and 2 s + 1 are for columns s of V and of W.
template <class T> struct alignas(2 * sizeof(T)) PanelRow {
  T at[32];
};

template <class T, int N, int WARPS> struct PanelShared {
  using Product = HermitianProduct<T, N, WARPS>;
  static constexpr bool kHasY = 2 * N * sizeof(T) + sizeof(Product) + 2048 <= kSharedLimit;
  Product product;
  T v[N + Product::kGroup], y[kHasY ? N : 4];
  PanelRow<T> dots, row; // [V W]^H v, and the row of [V W] that the next column needs.
  T alpha, head;
  Block<32 * WARPS> block;
};

// Rows [begin, end).
struct Rows {
  int begin, end;

  __forceinline__ bool has(int i) const { return i >= begin && i < end; }
  __forceinline__ Rows from(int i) const { return {max(begin, i), end}; }
  // Calls visit(i) for this thread's rows. Counting from the end keeps a warp on whole sectors.
  template <int THREADS, class Visit> __forceinline__ void share(Visit visit) const {
#pragma unroll 1
    for (int i = end - 1 - threadIdx.x; i >= begin; i -= THREADS) visit(i);
  }
};

// dots = [V W]^H v over some rows, for `count` columns. column(s) is that of entry s.
template <int WARPS, class T, class Column>
__forceinline__ void project(PanelRow<T>& dots, Column column, int count, const T* v, Rows rows) {
  constexpr int each = 32 / WARPS;
  const int lane = threadIdx.x % 32, first = warp_index<WARPS>() * each;
  if (first >= count) return;
  const T* columns[each];
#pragma unroll
  for (int k = 0; k < each; ++k) columns[k] = column(min(first + k, count - 1));
  T sums[each] = {};
#pragma unroll(sizeof(T) * each > 32 ? 2 : 4)
  for (int i = rows.end - 1 - lane; i >= rows.begin; i -= 32) {
#pragma unroll
    for (int k = 0; k < each; ++k) sums[k] = mul_add(conj(columns[k][i]), v[i], sums[k]);
  }
  const T sum = sum_each<each>(sums);
  if (lane % WARPS == 0) dots.at[first + lane / WARPS] = sum;
}

// `spare` has n packs for each block. They take the diagonal's, or in complex128, which needs none,
// a vector that the shared memory of a small card has no room for.
template <class T, int N, int WARPS, class Exchange>
__forceinline__ void reduce_panel(Exchange& exchange, T* a_data, T* panel_data, Real<T>* band_data,
                                  T* tau_data, T* spare, int n, int pitch, int first, int width) {
  using R = Real<T>;
  using Shared = PanelShared<T, N, WARPS>;
  Shared& shared = shared_memory<Shared>();
  auto& block = shared.block;
  const long long matrix = exchange.matrix;
  const Columns<T> a{a_data + (matrix * n + 1) * pitch - n, pitch};
  const Columns<T> vs{panel_data + (matrix * 3 * width + 1) * pitch - n, pitch},
      ws = vs.from(width);
  const auto panel_column = [&](int s) { return vs[s / 2 + s % 2 * width]; };
  const Columns<R> bands{band_data + matrix * 2 * n, n};
  spare += 1ll * blockIdx.x * n * kPack<T>;
  T *const v = shared.v + N - n, *const y = Shared::kHasY ? shared.y : spare;
  static_assert(Shared::kHasY || kPack<T> == 1);
  const DiagonalPacks<T> diagonal{a, spare, n};
  const Rows slice = exchange.slice(first, n);
  const bool writes = exchange.own == 0;

  // Puts column j in the place of v, and returns the squares of what its reflector removes.
  const auto set_column = [&](int j, auto entry) {
    R squares = 0;
    share(block, j, n, [&](int i) {
      const T x = v[i] = entry(i);
      if (i > j + 1) squares += abs_squared(x);
      if (i == j + 1) shared.alpha = x;
      if (i == j && writes) bands[0][j] = real(x);
    });
    return block.sum(squares);
  };
  share(block, n - N, n + Shared::Product::kGroup, [&](int i) { v[i] = T{}; });
  slice.share<32 * WARPS>([&](int i) { diagonal.gather(i, first); });
  if (threadIdx.x < 32) shared.dots.at[threadIdx.x] = shared.row.at[threadIdx.x] = T{};
  __syncthreads(); // v is zero outside the matrix.
  R squares = set_column(first, [&](int i) { return a[first][i]; });

#pragma unroll 1
  for (int t = 0, j = first; j < n - 1; ++t, ++j) {
    const T alpha = shared.alpha;
    Reflector<T> reflector;
    // A is scaled, so a column needs its own scale only if its squares may have underflowed.
    if (squares < kEpsilon<R> * kEpsilon<R> * kEpsilon<R>) {
      reflector = find_reflector(block, alpha, j + 2, n, [&](int i) { return v[i]; });
    } else {
      const R shrink = Reflector<T>::scale_for(alpha, 1);
      reflector = Reflector<T>::of(alpha, 1, squares * shrink * shrink);
    }
    const T tau = reflector.tau;
    if (writes && threadIdx.x == 0) bands[1][j] = reflector.beta, tau_data[matrix * n + j] = tau;
    share(block, first, n, [&](int i) {
      const T entry = v[i] = i > j + 1 ? reflector.entry(v[i]) : from_real<T>(i == j + 1);
      y[i] = T{};
      if (slice.has(i)) vs[t][i] = ws[width + t][i] = entry;
      if (Exchange::kAlone && i > j) a[j][i] = entry;
    });
    __syncthreads(); // v is whole.

    // y = A v on this block's rows, but for the packs on the diagonal.
    const Rows rows = slice.from(j + 1);
    if (threadIdx.x < 2 * t && slice.has(j + 1)) {
      shared.row.at[threadIdx.x] = panel_column(threadIdx.x)[j + 1];
    }
    project<WARPS>(shared.dots, panel_column, 2 * t, v, rows);
    shared.product.add_to(y, a, v, j + 1, n, exchange.own, exchange.count);
    exchange.next_round();
    exchange.add_parts(shared, y, {j + 1, n}, rows, 2 * t);

    // p = tau (A - V W^H - W V^H) v, and c is column j + 1 of that matrix. y = c - p.
    exchange.next_round();
    T overlap = {};
    rows.share<32 * WARPS>([&](int i) {
      const T stored = a[j + 1][i], product = y[i] + diagonal.times(v, i);
      T from_product = {}, from_column = {};
#pragma unroll 4
      for (int s = 0; s < t; ++s) {
        const T of_v = vs[s][i], of_w = ws[s][i];
        const auto dots = pack_at<2>(shared.dots.at + 2 * s),
                   row = pack_at<2>(shared.row.at + 2 * s);
        from_product = mul_add(of_v, dots.at[1], mul_add(of_w, dots.at[0], from_product));
        from_column = mul_add(of_v, conj(row.at[1]), mul_add(of_w, conj(row.at[0]), from_column));
      }
      const T p = ws[t][i] = tau * (product - from_product);
      overlap = mul_add(conj(p), v[i], overlap);
      exchange.post_entry(y, i, stored - from_column - p);
      if (i == j + 1) shared.head = p;
    });
    overlap = exchange.gather(shared, y, j + 1, n, block.sum(overlap), slice.has(j + 1));

    // w = p - (tau / 2) (p^H v) v, and the next column is c - w - v conj(w[j + 1]).
    const T correction = tau * overlap * R(-0.5);
    const T factor = -(correction + conj(shared.head + correction));
    rows.share<32 * WARPS>([&](int i) { ws[t][i] = mul_add(correction, v[i], ws[t][i]); });
    if (t == width - 1) return;
    __syncthreads(); // W has its new column, and v is free.
    squares = set_column(j + 1, [&](int i) { return mul_add(factor, v[i], y[i]); });
  }
}
