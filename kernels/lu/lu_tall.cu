// LU, in place, of m x n panels with n <= COLS and any m >= n. lu/multi_block.cuh gives the
// blocks; a thread updates a row of its slab. The panel has `first` rows above it, which the pivots
// count too.
#include "lu/multi_block.cuh"
#include "lu/pivoting.cuh"

template <class T, int ROWS, int COLS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    lu_tall(Batch<T> a_batch, Batch<int> pivot_batch, char* scratch, Flags* flags, int first) {
  using Panel = MultiBlockPanel<T, ROWS, COLS, 32 * WARPS>;
  const int n = a_batch.cols;
  using R = Real<T>;
  struct Partials {
    T top[COLS], displaced[COLS]; // The two rows that the step swaps.
    Candidate<R> chosen, candidates[1];
  };
  struct Shared {
    typename Panel::Shared panel;
    Block<32 * WARPS> block;
    T top[COLS];
  };
  Shared& shared = shared_memory<Shared>();
  Panel panel(shared.panel, flags, a_batch);
  const Window<T> a = a_batch[panel.matrix];
  Partials& partials = *workspace<Partials, Candidate<R>>(scratch, panel.matrix, panel.slabs);
  const Columns<T> slab = panel.columns();
  const int top = panel.top(), col = threadIdx.x;

  const auto apply = [&](int j, int rows) {
    const int p = partials.chosen.row;
    if (col >= j && col < n) {
      shared.top[col] = partials.top[col];
      if (p >= top && p < top + rows) slab[col][p - top] = partials.displaced[col];
      if (top == 0) slab[col][j] = shared.top[col];
    }
    __syncthreads(); // The rows are swapped.
    share(shared.block, max(0, j + 1 - top), rows, [&](int i) {
      const T l = slab[j][i] = multiplier(slab[j][i], shared.top[j]);
#pragma unroll 4
      for (int k = j + 1; k < n; ++k) slab[k][i] = eliminated(slab[k][i], l, shared.top[k]);
    });
  };
  const auto partial = [&](int j, int rows) {
    Candidate<R> own;
    share(shared.block, max(0, j - top), rows,
          [&](int i) { own.consider(own.size_of(slab[j][i]), top + i); });
    const Candidate<R> best = own.best(shared.block);
    Candidate<R>& posted = partials.candidates[panel.slab];
    if (threadIdx.x == 0) posted.size = best.size, posted.row = best.row;
  };
  const auto reduce = [&](int j) {
    Candidate<R> own;
    share(shared.block, 0, panel.slabs,
          [&](int i) { own.consider(partials.candidates[i].size, partials.candidates[i].row); });
    const int p = own.best(shared.block).row;
    if (threadIdx.x == 0) {
      partials.chosen.row = p;
      pivot_batch[panel.matrix].at(j, 0) = first + p;
    }
    if (col < n) {
      const T upper = a.at(j, col), lower = a.at(p, col);
      partials.top[col] = lower, partials.displaced[col] = upper;
      if (col < j) a.at(j, col) = lower, a.at(p, col) = upper;
    }
  };
  panel.run(a, apply, partial, reduce);
}
