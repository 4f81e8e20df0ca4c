// LU, in place, of m x n panels with n <= Shape::kCols and any m >= n, as a relay (core/relay.cuh).
//
// `notes` has room for 2 (slabs + kCols + 1) elements for each matrix. The panel has `first` rows
// above it, which the pivots count too.
#include "core/relay.cuh"
#include "lu/pivoting.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    lu_tall(T* a_data, Layout a_layout, int* pivot_data, Layout pivot_layout, T* note_data,
            Layout note_layout, Board* board, Batch batch, int m, int n, int first) {
  using R = Real<T>;
  struct Notes {
    T top[Shape::kCols], displaced[Shape::kCols]; // The two rows that the step swaps.
    Candidate<R> chosen, reports[1];
  };
  struct Shared {
    typename Relay<T, Shape>::Shared relay;
    Block<Shape::kThreads> block;
    T top[Shape::kCols];
  };
  Shared& shared = shared_memory<Shared>();
  Relay<T, Shape> relay(shared.relay, board, batch, m);
  const Window<T> a = matrix_of(a_data, a_layout, batch, relay.matrix, m, n);
  Notes& notes = *reinterpret_cast<Notes*>(note_data + batch.offset(note_layout, relay.matrix));
  const Columns<T> slab = relay.columns();
  const int top = relay.top(), col = threadIdx.x;

  const auto apply = [&](int j, int rows) {
    const int p = notes.chosen.row;
    if (col >= j && col < n) {
      shared.top[col] = notes.top[col];
      if (p >= top && p < top + rows) slab[col][p - top] = notes.displaced[col];
      if (top == 0) slab[col][j] = shared.top[col];
    }
    __syncthreads(); // The rows are swapped.
    share(shared.block, max(0, j + 1 - top), rows, [&](int i) {
      const T l = slab[j][i] = multiplier(slab[j][i], shared.top[j]);
#pragma unroll 4
      for (int k = j + 1; k < n; ++k) slab[k][i] = eliminated(slab[k][i], l, shared.top[k]);
    });
  };
  const auto report = [&](int j, int rows) {
    Candidate<R> own;
    share(shared.block, max(0, j - top), rows,
          [&](int i) { own.consider(own.size_of(slab[j][i]), top + i); });
    const Candidate<R> best = own.best(shared.block);
    Candidate<R>& posted = notes.reports[relay.slab];
    if (threadIdx.x == 0) posted.size = best.size, posted.row = best.row;
  };
  const auto decide = [&](int j) {
    Candidate<R> own;
    share(shared.block, 0, relay.slabs,
          [&](int i) { own.consider(notes.reports[i].size, notes.reports[i].row); });
    const int p = own.best(shared.block).row;
    if (threadIdx.x == 0) {
      notes.chosen.row = p;
      matrix_of(pivot_data, pivot_layout, batch, relay.matrix, n, 1).at(j, 0) = first + p;
    }
    if (col < n) {
      const T upper = a.at(j, col), lower = a.at(p, col);
      notes.top[col] = lower, notes.displaced[col] = upper;
      if (col < j) a.at(j, col) = lower, a.at(p, col) = upper;
    }
  };
  relay.run(a, apply, report, decide);
}
