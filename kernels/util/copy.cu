// Copies m x n matrices, or with `side` -1 their upper triangles and zeros. `from` may be `to`.
#include "core/runs.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    copy(const T* from_data, Layout from_layout, T* to_data, Layout to_layout, Batch batch, int m,
         int n, int side) {
  fill_in_runs<WARPS>(to_data, to_layout, batch, m, n, [&](unsigned matrix) {
    const Window<const T> from = matrix_of(from_data, from_layout, batch, matrix, m, n);
    return [=](int row, int col) {
      return Triangle{side, 0}.has(row, col) ? from.at(row, col) : from_real<T>(0);
    };
  });
}
