// A = U S V^H for matrices with n <= m <= N <= 6, a thread for each, by one-sided Jacobi in its
// registers: A V = U S. `u` has n columns or m; without it only S is found. A warp stages its 32
// matrices through shared memory, and never meets the other warps.
#include "core/team.cuh"
#include "svd/jacobi.cuh"

template <class T, int N> struct Vector {
  using R = Real<T>;
  T at[N];

  static __forceinline__ Vector unit(int axis) {
    Vector x;
#pragma unroll
    for (int i = 0; i < N; ++i) x.at[i] = from_real<T>(i == axis);
    return x;
  }
  __forceinline__ R squares() const {
    R sum = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) sum = minus_norm(sum, at[i]);
    return -sum;
  }
  __forceinline__ T dot(const Vector& y) const {
    T sum = from_real<T>(0);
#pragma unroll
    for (int i = 0; i < N; ++i) sum = mul_add(conj(at[i]), y.at[i], sum);
    return sum;
  }
  __forceinline__ void rotate_with(Vector& y, const Rotation<T>& rotation) {
#pragma unroll
    for (int i = 0; i < N; ++i) rotation.apply(at[i], y.at[i]);
  }
};

template <class V> __forceinline__ void swap_if(bool swap, V& x, V& y) {
  const V first = x;
  if (swap) x = y, y = first;
}

// Makes column j a unit vector of m rows, orthogonal to those before it. It keeps its direction if
// enough of that is new, and otherwise starts from the axis that the others cover least.
template <class T, int N> __forceinline__ void complete(Vector<T, N> (&w)[N], int j, int m) {
  const auto project = [&] {
#pragma unroll
    for (int k = 0; k < j; ++k) {
      const T part = w[k].dot(w[j]);
#pragma unroll
      for (int i = 0; i < N; ++i) w[j].at[i] = mul_add(-w[k].at[i], part, w[j].at[i]);
    }
  };
  project();
  if (w[j].squares() < Real<T>(0.25)) {
    int axis = 0;
    Real<T> least = 2;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      Real<T> covered = 0;
#pragma unroll
      for (int k = 0; k < j; ++k) covered += abs_squared(w[k].at[i]);
      if (i < m && covered < least) axis = i, least = covered;
    }
    w[j] = Vector<T, N>::unit(axis);
    project();
  }
  project();
  normalize(w[j].at);
}

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    gesvj_thread(Batch<const T> a, const __grid_constant__ Batch<T> u,
                 const __grid_constant__ Batch<Real<T>> s, const __grid_constant__ Batch<T> vh,
                 const int* given, int* kept, Info info, int stored, int sweeps) {
  using R = Real<T>;
  using Staged = T[32][N * N | 1]; // An odd pitch has no bank conflicts.
  Staged& staged = shared_memory<Staged[WARPS]>()[threadIdx.x / 32];
  const Status status{given, kept, info};
  const unsigned first = first_of_warp<WARPS, 32>(), matrix = first + threadIdx.x % 32;
  if (first >= a.count) return;
  const bool present = matrix < a.count, with_vectors = u.data;
  const int m = a.rows, n = a.cols;
  T* const own = staged[threadIdx.x % 32];

  for_each_entry<32>(a.stack(first, 32), [&](const T& entry, int at, int row, int col) {
    copy_async(&staged[at][row * N + col], &entry, true);
  });
  commit_copies();
  finish_loads<32>();

  Vector<T, N> w[N], v[N];
  R largest = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const bool read = present && i < m && j < n && !(stored == kUpperTriangle && i > j);
      T& entry = w[j].at[i] = read ? own[i * N + j] : from_real<T>(0);
      if (stored == kHermitianLower && i <= j) {
        entry = i == j ? from_real<T>(real(entry)) : conj(w[i].at[j]);
      }
    }
    v[j] = Vector<T, N>::unit(j), largest = fmax(largest, largest_in(w[j].at));
  }
  bool done = largest == infinity<R>();
  const int exponent = full_exponent(largest);
  const Power<R> scale(kWorkingExponent - exponent);
#pragma unroll
  for (int at = 0; at < N * N; ++at) w[at / N].at[at % N] = scale.times(w[at / N].at[at % N]);

#pragma unroll 1
  for (int left = sweeps; left > 0 && !done; --left) {
    Sweep sweep;
#pragma unroll
    for (int p = 0; p < N - 1; ++p) {
#pragma unroll
      for (int q = p + 1; q < N; ++q) {
        Rotation<T> rotation;
        if (q >= n || !sweep.find(rotation, w[p].squares(), w[q].squares(), w[p].dot(w[q]))) {
          continue;
        }
        w[p].rotate_with(w[q], rotation);
        if (with_vectors) v[p].rotate_with(v[q], rotation);
      }
    }
    done = !(sweep.oblique && sweep.large);
  }
  const bool failed = !done || largest == infinity<R>();

  R norms[N];
#pragma unroll
  for (int j = 0; j < N; ++j) {
    norms[j] = normalize(w[j].at);
#pragma unroll
    for (int k = j; k > 0; --k) { // An insertion sort, which leaves the padding last.
      const bool swap = norms[k - 1] < norms[k];
      swap_if(swap, norms[k - 1], norms[k]);
      swap_if(swap, w[k - 1], w[k]);
      swap_if(swap, v[k - 1], v[k]);
    }
  }

  if (present) {
    const Power<R> factor = status.finish<R>(matrix, exponent, failed, true);
#pragma unroll
    for (int j = 0; j < N; ++j) {
      own[j] = from_real<T>(failed ? not_a_number<R>() : factor.times(norms[j]));
    }
  }
  __syncwarp(); // S is staged.
  for_each_entry<32>(s.stack(first, 32),
                     [&](R& entry, int at, int row, int) { entry = real(staged[at][row]); });
  if (!with_vectors) return;

#pragma unroll
  for (int j = 0; j < N; ++j) {
    if (present && j < u.cols && was_negligible(norms[j])) complete(w, j, m);
  }
  const auto store = [&](const Batch<T>& to, auto value) {
    __syncwarp(); // The last result has been stored.
#pragma unroll
    for (int at = 0; at < N * N; ++at) own[at] = failed ? not_a_number<T>() : value(at / N, at % N);
    __syncwarp(); // This one is staged.
    for_each_entry<32>(to.stack(first, 32), [&](T& entry, int at, int row, int col) {
      entry = staged[at][row * N + col];
    });
  };
  store(u, [&](int row, int col) { return w[col].at[row]; });
  store(vh, [&](int row, int col) { return conj(v[row].at[col]); });
}
