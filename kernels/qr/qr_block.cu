// Householder QR of m x n matrices that fit shared memory: a block for each, and a warp for each
// column of a step. Shape::kRows is the room in elements, for `tau` and the wider of A and Q.
//
// The arguments are those of qr_warp. `a` may be `h`.
#include "core/columns.cuh"
#include "core/reflector.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    qr_block(const T* a_data, Layout a_layout, T* tau_data, Layout tau_layout, T* h_data,
             Layout h_layout, T* q_data, Layout q_layout, Batch batch, int m, int n, int k,
             int factor, int h_rows, int q_cols) {
  constexpr int threads = Shape::kThreads;
  T* const tau = shared_memory<T[Shape::kRows]>();
  const Columns<T> a{tau + k, m | 1};
  const Window<T> stored_tau = matrix_of(tau_data, tau_layout, batch, blockIdx.x, k, 1);
  Lanes<32> warp;
  a.template load<threads>(matrix_of(a_data, a_layout, batch, blockIdx.x, m, n));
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
    eliminate_columns<Shape::kWarps>(k, n, prepare, apply, [](int) {});
    for (int j = threadIdx.x; tau_data && j < k; j += threads) stored_tau.at(j, 0) = tau[j];
    if (h_rows) {
      a.template store<threads>(matrix_of(h_data, h_layout, batch, blockIdx.x, h_rows, n),
                                tau_data ? Triangle::whole()
                                         : Triangle::lower().transposed_if(true));
    }
  }
  if (!q_cols) return;

  // Q grows from its last column, over the reflectors that are no longer needed. Step j first
  // replaces column j + 1 with H[j + 1] applied to that column of the identity.
#pragma unroll 1
  for (int j = k - 1; j >= -1; --j) {
    __syncthreads(); // No warp still reads column j + 1.
#pragma unroll 1
    for (int col = j + 1 + threadIdx.x / 32; col < q_cols; col += Shape::kWarps) {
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
  a.template store<threads>(matrix_of(q_data, q_layout, batch, blockIdx.x, m, q_cols),
                            Triangle::whole());
}
