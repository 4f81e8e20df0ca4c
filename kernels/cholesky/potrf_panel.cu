// Cholesky of the first `cols` columns of matrices of order `rows`, by left-looking tile dataflow.
//
// There is a block for each tile (i, j) of the lower triangle. It sums L[i, :j] L[j, :j]^H as those
// tiles appear, subtracts that from A[i, j], and then factors the result (i = j) or solves it
// against L[j, j]. It also zeroes the mirror tile (j, i). Each row of tiles has a progress
// counter.
//
// `cols` is `rows` or a multiple of the tile. `first` is the number of columns that earlier panels
// have factored. `a` may be `l`; `info` may be null.
#include "cholesky/factor.cuh"
#include "core/product.cuh"
#include "core/sync.cuh"

struct PanelTask {
  int matrix, i, j;

  // Tickets run through `group` matrices at a time, so that those in flight stay in L2; within a
  // group by column, then by row, so that every diagonal tile starts as early as it can.
  static __forceinline__ PanelTask of(unsigned ticket, unsigned count, unsigned group, int down,
                                      int across) {
    const unsigned tiles = across * down - across * (across - 1) / 2;
    const unsigned first = ticket / (group * tiles) * group, size = min(group, count - first);
    const unsigned turn = ticket - first * tiles;
    int place = turn / size, j = 0;
#pragma unroll 1
    for (; place >= down - j; ++j) place -= down - j;
    return {int(first + turn % size), j + place, j};
  }
};

template <class T, class Shape, bool ROW_MAJOR>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    potrf_panel(Batch<const T> a_batch, Batch<T> l_batch, int* info, Flags* flags, int cols,
                int first, int group) {
  const int rows = same(a_batch.rows, a_batch.cols, l_batch.rows, l_batch.cols);
  constexpr int size = Shape::kRows, threads = Shape::kThreads;
  using Sum = Product<T, Shape, ROW_MAJOR, ROW_MAJOR>;
  struct Shared {
    Tile<T, size, size> tile;
    union {
      typename Sum::Stages stages;
      Tile<T, size, size> corner;
    };
    FactorScratch<T, size> scratch;
    unsigned ticket, ready;
  };
  Shared& shared = shared_memory<Shared>();

  const int down = ceil_div(rows, size);
  const auto [matrix, i, j] = PanelTask::of(take_ticket(flags, shared.ticket), a_batch.count, group,
                                            down, ceil_div(cols, size));
  unsigned* const progress = flags->progress + matrix * down;
  const int top = i * size, left = j * size;
  const Triangle triangle = i == j ? Triangle::lower() : Triangle::whole();
  const Window<T> l = l_batch[matrix];
  const Window<const T> a = a_batch[matrix], done = l.as_const();

  load_tile<threads>(shared.tile, a.part(top, left, size, size), triangle);
  if (i != j) store_zeros<threads>(l.part(left, top, size, size));

  Sum sum(shared.stages, {done.part(top, 0, size, left)}, {done.part(left, 0, size, left)}, true);
  for (int known = 0; known < j;) {
    const int ready = min(int(wait_for(progress + i, progress + j, known, shared.ready)), j);
    sum.add(known * size, ready * size);
    known = ready;
  }
  finish_loads<threads>();
  Tile<T, size, size>& tile = shared.tile;
  sum.finish([&](int row, int col, auto pack) { subtract_pack(tile.row(row) + col, pack); });

  const Window<T> result = l.part(top, left, size, size);
  if (i == j) {
    __syncthreads(); // The whole tile is up to date.
    const int failed = factor_tile<Shape::kEngine, threads>(tile, result.rows, shared.scratch);
    // Diagonal tiles finish in order, so the first to fail is the one that finds info still 0.
    if (info && threadIdx.x == 0) {
      if (first + left == 0) {
        info[matrix] = failed;
      } else if (failed && info[matrix] == 0) {
        info[matrix] = first + left + failed;
      }
    }
  } else {
    wait_for(progress + j, progress + j, j, shared.ready);
    load_tile<threads>(shared.corner, done.part(left, left, size, size), Triangle::lower());
    if (threadIdx.x < size) {
      const int k = left + threadIdx.x;
      shared.scratch.diagonal[threadIdx.x] = RootDivisor<T>::of(done.at(k, k));
    }
    finish_loads<threads>();
    solve_tile<Shape::kEngine, threads>(tile, shared.corner, shared.scratch.diagonal, result.rows,
                                        size, true);
  }
  store_tile<threads>(result, tile, triangle);
  publish(progress + i, j + 1);
}
