// Householder QR of m x n matrices that fit shared memory: a block for each, and a warp for each
// column of a step. ELEMENTS must hold `tau` and the wider of A and Q, in columns of `pitch`.
//
// The other arguments are those of qr_warp. `a` may be `h`.
#include "core/columns.cuh"
#include "core/reflector.cuh"

// __grid_constant__ leaves the results' strides unread until the end, which frees registers.
template <class T, int ELEMENTS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    qr_block(Batch<const T> a_batch, Batch<T> tau_batch, const __grid_constant__ Batch<T> h,
             const __grid_constant__ Batch<T> q, int factor, int pitch) {
  const int m = a_batch.rows, n = a_batch.cols, k = min(m, n);
  constexpr int threads = 32 * WARPS;
  T* const tau = shared_memory<T[ELEMENTS]>();
  const Columns<T> a{tau + k, pitch};
  const Window<T> stored_tau = tau_batch[blockIdx.x];
  Lanes<32> warp;
  a.template load<threads>(a_batch[blockIdx.x]);
  for (int j = threadIdx.x; !factor && j < k; j += threads) tau[j] = stored_tau.at(j, 0);
  finish_loads<threads>();

  if (factor) {
    const auto prepare = [&](int j) {
      const auto reflector =
          find_reflector(warp, a[j][j], j + 1, m, [&](int i) { return a[j][i]; });
      rewrite(warp, a[j], j + 1, m, [&](int i) { return reflector.entry(a[j][i]); });
      __syncwarp(); // Every lane has read the diagonal entry.
      if (warp.rank() == 0) a[j][j] = from_real<T>(reflector.beta), tau[j] = reflector.tau;
    };
    const auto apply = [&](int j, int col) { reflect(warp, a[col], a[j], conj(tau[j]), j, m); };
    eliminate_columns<WARPS>(k, n, prepare, apply, [](int) {});
    for (int j = threadIdx.x; tau_batch.data && j < k; j += threads) stored_tau.at(j, 0) = tau[j];
    if (h.rows) {
      a.template store<threads>(h[blockIdx.x], tau_batch.data
                                                   ? Triangle::whole()
                                                   : Triangle::lower().transposed_if(true));
    }
  }
  if (!q.cols) return;

  // Q grows from its last column, over the reflectors that are no longer needed. Step j first
  // replaces column j + 1 with H[j + 1] applied to that column of the identity.
#pragma unroll 1
  for (int j = k - 1; j >= -1; --j) {
    __syncthreads(); // No warp still reads column j + 1.
#pragma unroll 1
    for (int col = j + 1 + threadIdx.x / 32; col < q.cols; col += WARPS) {
      if (col == j + 1 || j == k - 1) {
        rewrite(warp, a[col], 0, m, [&](int i) {
          const T one = from_real<T>(i == col);
          return col >= k || i < col ? one : i == col ? one - tau[col] : -tau[col] * a[col][i];
        });
        __syncwarp(); // The column is whole.
      }
      if (j >= 0) reflect(warp, a[col], a[j], tau[j], j, m);
    }
  }
  __syncthreads(); // Q is in shared memory.
  a.template store<threads>(q[blockIdx.x], Triangle::whole());
}
