// Solves L X = B for any order and many columns, by tile dataflow on Y = X^T: Y L^T = B^T.
//
// There is a block for each tile (i, j) of Y. It sums Y[i, :j] L[j, :j]^T as those tiles appear,
// subtracts that from B^T[i, j] and solves against L[j, j]. Each row of tiles has a progress
// counter. `b` may be `y`; `flags` may be null when L is one tile.
//
// An upper triangle arrives flipped, with negative strides. With `backward` the sum reads it in
// memory order all the same, in packs; `packed` then describes the unflipped matrices.
//
// With `triangular`, B is lower triangular and already in X, and its zero tiles are skipped.
//
// If L is one tile, the system may go on for `tail` unknowns past the edges of the operands.
#include "core/dataflow.cuh"
#include "core/product.cuh"
#include "core/strips.cuh"
#include "core/sync.cuh"
#include "trsm/tail.cuh"

// The same strips, each with its columns in the opposite order.
template <class T> __forceinline__ void reverse_k(Panel<T>& panel, int packed) {
  panel.window.data += (kStrip<T> - 1) * panel.window.col_stride;
  panel.window.col_stride = -panel.window.col_stride;
  panel.window.packed = packed;
}

template <class T, class Shape, bool Y_K_MAJOR, bool L_K_MAJOR>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    trsm_tile(Batch<const T> l_batch, Batch<const T> b_batch, Batch<T> y, Flags* flags,
              int unit_diagonal, int triangular, int tail, int backward, int l_packed,
              int y_packed) {
  const int n = same(l_batch.rows, l_batch.cols, b_batch.cols, y.cols),
            columns = same(y.rows, b_batch.rows);
  constexpr int height = Shape::kRows, size = Shape::kCols, threads = Shape::kThreads;
  // Nothing guards the operands inside a tile.
  constexpr Engine inner = Shape::kEngine == Engine::fp64 ? Engine::fp64 : Engine::fma;
  using Sum = Product<T, Shape, Y_K_MAJOR, L_K_MAJOR>;
  static_assert(size >= kStrip<T>, "a tile has whole strips");
  struct Rest {
    ScaledDivisor<T> diagonal[size];
    unsigned ticket, ready;
  };
  using Shared = DataflowMemory<Shape::kBlocks, typename Sum::Stages, Tile<T, height, size>,
                                Tile<T, size, size>, Rest>;
  Shared& shared = shared_memory<Shared>();
  auto& tile = shared.own;
  auto& corner = shared.corners[0];

  const unsigned ticket = take_ticket(flags, shared.ticket), down = ceil_div(columns, height);
  const unsigned counter = ticket % (l_batch.count * down), matrix = counter / down;
  const int j = ticket / (l_batch.count * down), top = counter % down * height, left = j * size;
  const int skipped = triangular ? top / size : 0, start = skipped * size;
  if (j < skipped) return;
  const Window<const T> l = l_batch[matrix], b = b_batch[matrix], done = y[matrix].as_const();

  const auto load_b = [&] {
    load_tile<threads>(tile, b.part(top, left, height, size), Triangle::whole());
  };
  if (!Shared::kTight) load_b();
  if (threadIdx.x < size) {
    const int k = left + threadIdx.x;
    shared.diagonal[threadIdx.x] =
        ScaledDivisor<T>::of(unit_diagonal || k >= n ? from_real<T>(1) : l.at(k, k));
  }

  Panel<T> y_panel{done.part(top, start, height, left)}, l_panel{l.part(left, start, size, left)};
  const bool mirrored = !L_K_MAJOR && backward && left + size <= n;
  if (backward) {
    reverse_k(y_panel, y_packed);
    reverse_k(l_panel, l_packed);
  }
  if (mirrored) { // Its rows too, so the sums come out right to left.
    l_panel.window.data += (size - 1) * l.row_stride;
    l_panel.window.row_stride = -l.row_stride;
  }
  Sum sum(shared.stages, y_panel, l_panel, l_batch.conj);
  for (int known = skipped; known < j;) {
    const unsigned* const finished = flags->progress + counter;
    const int ready = wait_for(finished, finished, known, shared.ready);
    sum.add(known * size - start, ready * size - start);
    known = ready;
  }

  if (Shared::kTight) load_b();
  load_tile<threads>(corner, l.part(left, left, size, size), Triangle::lower());
  if (j > skipped) {
    wait_copies<1>();
    __syncthreads(); // The tile of B has landed.
    sum.finish([&](int row, int col, auto pack) {
      constexpr int count = sizeof(pack) / sizeof(T);
      Pack<T, count> ordered;
#pragma unroll
      for (int i = 0; i < count; ++i)
        ordered.at[i] = mirrored ? pack.at[count - 1 - i] : pack.at[i];
      subtract_pack(tile.row(row) + (mirrored ? size - count - col : col), ordered);
    });
  }
  finish_loads<threads>();

  const Window<T> result = y[matrix].part(top, left, height, size);
  solve_tile<inner, threads>(result, tile, corner, shared.diagonal, l_batch.conj, [] {});
  if (flags) publish(flags->progress + counter, j + 1);
  if (tail) {
    solve_tail<threads>(result, l_batch[matrix], b_batch[matrix].part(top, 0, height, size), tail,
                        tile, corner, unit_diagonal, l_batch.conj);
  }
}
