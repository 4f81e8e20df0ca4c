// Takes `width` <= 16 columns of each Hermitian A of order n <= N to tridiagonal form, from column
// `first` on, with a block for each matrix and a warp for each column of A v. It leaves the rest
// of A to be updated by a product: A -= V W^H + W V^H.
//
// `a` is the lower triangle, column-major, and gets the reflectors below its subdiagonal. `panel`
// has the columns of V, W and V again, so that both factors of that product are parts of it.
// `bands` has the diagonal and the subdiagonal as its rows.
#include "core/columns.cuh"
#include "core/reflector.cuh"

// This warp's columns of A times v: their sums along rows go to `partial`, and what each gives as
// a row of the upper triangle to `mirrored`. The triangle is read once.
template <int N, int WARPS, class T>
__forceinline__ void multiply_hermitian(T* partial, T* mirrored, Columns<T> a, const T* v,
                                        int begin, int n) {
  constexpr int parts = N / 32, group = smaller(parts, 8);
  const int lane = threadIdx.x % 32;
  T sums[parts];
#pragma unroll
  for (int part = 0; part < parts; ++part) sums[part] = from_real<T>(0);
#pragma unroll 1
  for (int col = begin + threadIdx.x / 32; col < n; col += WARPS) {
    const T* const column = a[col] + lane;
    const T factor = v[col];
    T dot = lane == 0 ? factor * real(column[col]) : from_real<T>(0);
#pragma unroll
    for (int top = 0; top < parts; top += group) {
      if (32 * (top + group) <= col || 32 * top >= n) continue;
      T entries[group];
#pragma unroll
      for (int k = 0; k < group; ++k) {
        const int row = 32 * (top + k) + lane;
        entries[k] = row > col && row < n ? column[32 * (top + k)] : from_real<T>(0);
      }
#pragma unroll
      for (int k = 0; k < group; ++k) {
        sums[top + k] = mul_add(entries[k], factor, sums[top + k]);
        dot = mul_add(conj(entries[k]), v[32 * (top + k) + lane], dot);
      }
    }
    dot = Lanes<32>::sum(dot);
    if (lane == 0) mirrored[col] = dot;
  }
#pragma unroll
  for (int part = 0; part < parts; ++part) partial[32 * part + lane] = sums[part];
}

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    sytrd_block(T* a_data, T* panel_data, Real<T>* band_data, T* tau_data, int n, int first,
                int width) {
  struct Shared {
    T x[N], v[N], partial[WARPS][N], dots[32];
    Block<32 * WARPS> block;
  };
  Shared& shared = shared_memory<Shared>();
  auto& block = shared.block;
  Lanes<32> warp;
  const long long rows = static_cast<long long>(blockIdx.x) * n;
  const Columns<T> a{a_data + rows * n, n}, vs{panel_data + rows * 3 * width, n},
      ws = vs.from(width);
  const Columns<Real<T>> bands{band_data + rows * 2, n};
  T *const x = shared.x, *const v = shared.v;

  // Row i of V p + W q over the first t columns, with p(s) and q(s) the entries of p and q.
  const auto pending = [&](int t, int i, auto p, auto q) {
    T sum = from_real<T>(0);
#pragma unroll 4
    for (int s = 0; s < t; ++s) sum = mul_add(vs[s][i], p(s), mul_add(ws[s][i], q(s), sum));
    return sum;
  };
#pragma unroll 1
  for (int t = 0, j = first; t < width; ++t, ++j) {
    share(block, j, n, [&](int i) {
      x[i] = a[j][i] - pending(
                           t, i, [&](int s) { return conj(ws[s][j]); },
                           [&](int s) { return conj(vs[s][j]); });
    });
    __syncthreads(); // Column j is up to date.
    if (threadIdx.x == 0) bands[0][j] = real(x[j]);
    if (j == n - 1) return;

    const auto reflector = find_reflector(block, x[j + 1], j + 2, n, [&](int i) { return x[i]; });
    if (threadIdx.x == 0) bands[1][j] = reflector.beta, tau_data[rows + j] = reflector.tau;
    share(block, 0, N, [&](int i) {
      v[i] = i > j + 1 && i < n ? reflector.entry(x[i]) : from_real<T>(i == j + 1);
      if (i > j && i < n) a[j][i] = vs[t][i] = ws[width + t][i] = v[i];
    });
    __syncthreads(); // v is whole, and x is free.

    multiply_hermitian<N, WARPS>(shared.partial[threadIdx.x / 32], x, a, v, j + 1, n);
#pragma unroll 1
    for (int s = threadIdx.x / 32; s < 2 * t; s += WARPS) {
      const T* const column = vs[s / 2 + s % 2 * width];
      const T dot = sum_of<T>(warp, j + 1, n,
                              [&](int i, T sum) { return mul_add(conj(column[i]), v[i], sum); });
      if (warp.rank() == 0) shared.dots[s] = dot;
    }
    __syncthreads(); // Every part of A v, V^H v and W^H v is there.

    // x = tau (A - V W^H - W V^H) v;  w = x - (tau / 2) (x^H v) v
    const T overlap = sum_of<T>(block, j + 1, n, [&](int i, T sum) {
      T entry = x[i];
#pragma unroll
      for (int other = 0; other < WARPS; ++other) entry = entry + shared.partial[other][i];
      entry = entry - pending(
                          t, i, [&](int s) { return shared.dots[2 * s + 1]; },
                          [&](int s) { return shared.dots[2 * s]; });
      x[i] = reflector.tau * entry;
      return mul_add(conj(x[i]), v[i], sum);
    });
    const T correction = reflector.tau * overlap * Real<T>(-0.5);
    share(block, j + 1, n, [&](int i) { ws[t][i] = mul_add(correction, v[i], x[i]); });
    __syncthreads(); // W has its new column.
  }
}
