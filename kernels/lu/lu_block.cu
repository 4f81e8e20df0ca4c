// LU of m x n matrices, m >= n, that fit shared memory: a block for each, and a warp for each
// column of a step. ELEMENTS must hold n columns of `pitch`. `a` may be `lu`.
//
// As a panel of a larger matrix it has `first` rows above it, which the pivots count too.
#include "core/columns.cuh"
#include "lu/pivoting.cuh"

template <class T, int ELEMENTS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    lu_block(Batch<const T> a_batch, Batch<T> lu, Batch<int> pivot_batch, int pitch, int first) {
  const int m = same(lu.rows, a_batch.rows), n = same(lu.cols, a_batch.cols);
  constexpr int threads = 32 * WARPS;
  struct Shared {
    T matrix[ELEMENTS];
    int pivot[2]; // Of this step and the next.
  };
  Shared& shared = shared_memory<Shared>();
  const Columns<T> a{shared.matrix, pitch};
  const Window<int> pivots = pivot_batch[blockIdx.x];
  Lanes<32> warp;
  a.template load<threads>(a_batch[blockIdx.x]);
  finish_loads<threads>();

  // Swaps rows j and p of a column, and replaces each entry x below j with change(row, x, top).
  const auto swap_and = [&](T* column, int j, int p, auto change) {
    const T top = column[p], displaced = column[j];
    __syncwarp(); // Every lane has both entries.
    if (warp.rank() == 0) column[j] = top;
    rewrite(warp, column, j + 1, m,
            [&](int i) { return change(i, i == p ? displaced : column[i], top); });
  };
  const auto choose = [&](int j) {
    Candidate<Real<T>> own;
    share(warp, j, m, [&](int i) { own.consider(own.size_of(a[j][i]), i); });
    const int p = own.best(warp).row;
    if (warp.rank() == 0) shared.pivot[j % 2] = p, pivots.at(j, 0) = first + p;
    swap_and(a[j], j, p, [](int, T x, T top) { return multiplier(x, top); });
  };
  const auto update = [&](int j, int col) {
    swap_and(a[col], j, shared.pivot[j % 2],
             [&](int i, T x, T top) { return eliminated(x, a[j][i], top); });
  };
  const auto swap_in_l = [&](int j) {
    const int p = shared.pivot[j % 2];
    for (int col = threads - 1 - threadIdx.x; col < j; col += threads) {
      const T top = a[col][p];
      a[col][p] = a[col][j], a[col][j] = top;
    }
  };
  eliminate_columns<WARPS>(n, n, choose, update, swap_in_l);
  a.template store<threads>(lu[blockIdx.x], Triangle::whole());
}
