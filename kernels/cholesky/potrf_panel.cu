// Cholesky of the first `cols` columns of matrices of order `rows`, by left-looking tile dataflow.
//
// There is a task for each tile (i, j) of the lower triangle. Below the diagonal it sums
// L[i, :j] L[j, :j]^H as those tiles appear, subtracts that from A[i, j] and solves the result
// against L[j, j]. It also zeroes the mirror tile (j, i).
//
// Task (j + 1, j) goes on to factor tile (j + 1, j + 1), so that the way from one diagonal tile to
// the next stays in one block. That leaves task (j, j) free to prepare that tile: it subtracts
// L[j + 1, :j] L[j + 1, :j]^H from A[j + 1, j + 1], and leaves the result in L. Only task (0, 0)
// factors its own tile.
//
// Each row of tiles has a counter of its finished tiles. Each but the first has another, which is 0
// until its diagonal tile is prepared.
//
// `cols` is `rows` or a multiple of the tile. `first` is the number of columns that earlier panels
// have factored. `a` may be `l`; `info` may be null.
#include "cholesky/factor.cuh"
#include "core/dataflow.cuh"
#include "core/info.cuh"
#include "core/product.cuh"
#include "core/sync.cuh"

struct PanelTask {
  int matrix, i, j;
  int prepares; // 1 if the task's place is (j, j), but it works on row i = j + 1.

  // Tickets run through `group` matrices at a time, so that those in flight stay in L2; within a
  // group by column, then by row, so that every diagonal tile starts as early as it can.
  static __forceinline__ PanelTask of(unsigned ticket, unsigned count, unsigned group, int down,
                                      int across) {
    const unsigned tiles = across * down - across * (across - 1) / 2;
    // The whole block waits for these divisions, which one group or one matrix can do without.
    const unsigned first = count <= group ? 0 : ticket / (group * tiles) * group;
    const unsigned size = min(group, count - first);
    const unsigned turn = ticket - first * tiles;
    int place = size == 1 ? turn : turn / size, j = 0;
    const int matrix = first + turn - place * size;
#pragma unroll 1
    for (; place >= down - j; ++j) place -= down - j;
    const int prepares = place == 0 && j > 0;
    return {matrix, j + place + prepares, j, prepares};
  }
};

template <class T, class Shape, bool ROW_MAJOR>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    potrf_panel(Batch<const T> a_batch, Batch<T> l_batch, Info info, Flags* flags, int cols,
                int first, int group) {
  const int rows = same(a_batch.rows, a_batch.cols, l_batch.rows, l_batch.cols);
  constexpr int size = Shape::kRows, threads = Shape::kThreads;
  using Sum = Product<T, Shape, ROW_MAJOR, ROW_MAJOR>;
  using Square = Tile<T, size, size>;
  static_assert(size >= kStrip<T>, "a tile has whole strips");
  struct Rest {
    FactorScratch<T, size> scratch;
    PanelTask task;
    unsigned ready;
  };
  using Shared = DataflowMemory<Shape::kBlocks, typename Sum::Stages, Square, Square, Rest>;
  Shared& shared = shared_memory<Shared>();
  // Where the stages leave room, the tile to factor is loaded before the wait for L[j, j].
  constexpr bool early = Shared::kCorners > 1;
  // The task's own tile, L[j, j], and the diagonal tile that it factors.
  Square &tile = shared.own, &corner = shared.corners[0], &next = shared.corners[early];

  const int down = ceil_div(rows, size), across = ceil_div(cols, size);
  if (threadIdx.x == 0) {
    shared.task = PanelTask::of(draw_ticket(flags), a_batch.count, group, down, across);
  }
  __syncthreads(); // The task has been posted.
  int matrix = shared.task.matrix, i = shared.task.i, j = shared.task.j;
  const bool prepares = shared.task.prepares;
  if (prepares && i == across) return; // The panel has no further diagonal tile.
  const Window<T> l = l_batch[matrix].known_to_be(ROW_MAJOR);
  const Window<const T> a = a_batch[matrix], done = l.as_const();
  const auto tile_of = [&](auto window, int row, int col) {
    return window.part(row * size, col * size, size, size);
  };
  const auto progress = [&](int row) {
    return flags->progress + matrix * (2 * down - 1) + 2 * row;
  };
  const auto prepared = [&](int row) { return progress(row) - 1; };

  if (i > 0) {
    const int col = j + prepares;
    const auto load_own = [&] {
      load_tile<threads>(tile, tile_of(a, i, col),
                         prepares ? Triangle::lower() : Triangle::whole());
    };
    if (!Shared::kTight) load_own();
    if (!prepares) store_zeros<threads, size>(tile_of(l, j, i));

    Sum sum(shared.stages, {done.part(i * size, 0, size, j * size)},
            {done.part(col * size, 0, size, j * size)}, true);
    for (int known = 0; known < j;) {
      const int ready = min(int(wait_for(progress(i), progress(col), known, shared.ready)), j);
      sum.add(known * size, ready * size);
      known = ready;
    }
    if (Shared::kTight) load_own();
    finish_loads<threads>();
    sum.finish([&](int row, int col, auto pack) { subtract_pack(tile.row(row) + col, pack); });
  }
  pin(matrix), pin(i), pin(j); // What follows from them is not worth registers during the sum.

  const bool factors = !prepares && i <= j + 1 && i < across;
  const auto load_next = [&] {
    load_tile<threads>(next, tile_of(j > 0 ? done : a, i, i), Triangle::lower());
  };
  if (factors && j > 0) wait_for(prepared(i), 0);
  if (factors && (early || i == 0)) load_next();
  if (prepares) {
    __syncthreads(); // The whole tile is up to date.
  } else if (i > 0) {
    Window<const T> factor = tile_of(done, j, j);
    factor.rows = factor.cols = size; // Since there are rows below it.
    const T* own = &factor.at(threadIdx.x, threadIdx.x);
    Window<T> result = tile_of(l, i, j);
    result.cols = size;
    const T* start = result.data;
    pin(factor.data), pin(own), pin(start); // Before the wait, which is the time to spare.
    result.data = const_cast<T*>(start);
    __builtin_assume(__isGlobal(own));
    __builtin_assume(__isGlobal(start));
    wait_for(progress(j), j);
    T diagonal{};
    if (threadIdx.x < size) diagonal = *own; // On its way while the copy starts.
    load_tile<threads>(corner, factor, Triangle::lower());
    if (threadIdx.x < size) shared.scratch.diagonal[threadIdx.x] = RootDivisor<T>::of(diagonal);
    finish_loads<threads>();
    solve_tile<Shape::kEngine, threads>(result, tile, corner, shared.scratch.diagonal, true, [&] {
      if (factors && !early) load_next();
    });
  }
  const int height = min(size, rows - i * size);
  if (factors) {
    if (!early || i == 0) finish_loads<threads>();
    // The next link of the chain needs the solved tile first. Warp 0 has no time for the fence.
    const auto publish_tile = [&] {
      if (i > 0 && threadIdx.x == threads - 1) release(progress(i), i);
    };
    factor_tile<Shape::kEngine, threads, 8>(next, height, shared.scratch, tile, i > 0 ? size : 0,
                                            publish_tile);
  }
  if (factors || prepares) {
    store_tile<threads>(tile_of(l, i, i), factors ? next : tile, Triangle::lower());
  }
  if (factors && info && threadIdx.x == 0) {
    const int failed = shared.scratch.first_bad_pivot(height);
    // Diagonal tiles finish in order, so the first to fail is the one that finds info still 0.
    if (first + i == 0) {
      info.report(matrix, failed);
    } else if (failed && info[matrix] == 0) {
      info.report(matrix, first + i * size + failed);
    }
  }
  publish(prepares ? prepared(i) : progress(i), (factors ? i : j) + 1);
}
