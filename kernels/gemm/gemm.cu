// D = alpha A B + beta C, for A of m x k and B of k x n, with a block for each tile of D.
// Each warp sums a rectangle of the tile in its registers.
//
// Complex operands stay interleaved: each tile is loaded once and feeds all four real products.
// `c` is null when beta is 0, and may be `d`. With `uplo` 1 only the lower triangle of D is
// computed and with -1 the upper; entries of the other that share a tile with it become zero.
//
// K may be split into `splits` parts. D then has that many matrices for each of A, one a part.
#include "core/product.cuh"
#include "gemm/task.cuh"

// How many of the last columns of K are too few for a stage. Only in the small tile does a stage of
// FMA cost so much more than a pass over the tile.
template <class T, class Shape> __forceinline__ int stray_columns(int k) {
  const int past = unsigned(k) % kStrip<T>;
  return Shape::kEngine == Engine::fma && Shape::kRows == 32 && past <= 2 ? past : 0;
}

// Adds alpha A B to the tile, straight from global memory. A thread keeps to one column.
template <int THREADS, class SharedTile, class T>
__forceinline__ void add_outer_products(SharedTile& tile, const Window<const T>& a, bool conj_a,
                                        const Window<const T>& b, bool conj_b, T alpha) {
  constexpr int step = THREADS / SharedTile::kCols;
  const int first = threadIdx.x / SharedTile::kCols, col = threadIdx.x % SharedTile::kCols;
  if (col >= b.cols) return;
#pragma unroll 1
  for (int k = 0; k < a.cols; ++k) {
    const T factor = conj_if(b.at(k, col), conj_b);
    T column[SharedTile::kRows / step]; // All loads are in flight before the first is needed.
#pragma unroll
    for (int i = 0; i * step < SharedTile::kRows; ++i) {
      column[i] = a.at(min(first + i * step, a.rows - 1), k);
    }
#pragma unroll
    for (int i = 0; i * step < SharedTile::kRows; ++i) {
      T& entry = tile.row(first + i * step)[col];
      entry = entry + scaled(conj_if(column[i], conj_a) * factor, alpha);
    }
  }
}

template <class T, class Shape, bool A_K_MAJOR, bool B_K_MAJOR>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    gemm(Batch<const T> a, Batch<const T> b, Batch<const T> c, Batch<T> d, T alpha, T beta,
         int uplo, unsigned splits) {
  const int m = same(d.rows, a.rows, c.rows), n = same(d.cols, b.cols, c.cols),
            k = same(a.cols, b.rows);
  constexpr int height = Shape::kRows, width = Shape::kCols, threads = Shape::kThreads;
  declare_tasks<1, height, width>();
  using Sum = Product<T, Shape, A_K_MAJOR, B_K_MAJOR>;
  union Shared {
    typename Sum::Stages stages;
    Tile<T, height, width> tile;
  };
  Shared& shared = shared_memory<Shared>();

  const auto find_task = [&] {
    int block = blockIdx.x;
    // The overlapped loops have no registers to keep it in, so it is found anew each time.
    if (Shape::kBlocks == 1) pin(block);
    return Task<Shape>(block, m, n, k, splits);
  };

  // Each run of K is summed in registers and then added to D, as C is to the first.
#pragma unroll 1
  for (int done = 0;; done += Sum::kLongest) {
    Task<Shape> task = find_task();
    const auto triangle = [&] { return Triangle{uplo, 0}.from(task.top, task.left); };
    if (!triangle().has(height - 1, 0) && !triangle().has(0, width - 1)) return;

    const int from = task.begin + done, run = min(Sum::kLongest, task.end - from);
    // conj(A) B = conj(A conj(B)), so the loop only ever conjugates B.
    Sum sum(shared.stages, {a[task.operands].part(task.top, from, height, run)},
            {b[task.operands].transposed_if(true).part(task.left, from, width, run)},
            a.conj != b.conj);
    const int stray = stray_columns<T, Shape>(run);
    sum.template add<true>(0, run - stray);

    task = find_task();
    const bool first = done == 0;
    const auto finish = [&](auto old_at) {
      const T weight = first ? beta : from_real<T>(1);
      sum.finish([&](int row, int col, auto pack) {
        constexpr int count = sizeof(pack) / sizeof(T);
        Pack<T, count>& home = pack_at<count>(shared.tile.row(row) + col);
        const Pack<T, count> old = old_at(home);
#pragma unroll
        for (int i = 0; i < count; ++i) {
          pack.at[i] = scaled(conj_if(pack.at[i], a.conj), alpha) + scaled(old.at[i], weight);
        }
        home = pack;
      });
    };
    if (c.data || !first) {
      const Window<const T> old = first ? c[task.result] : d[task.result].as_const();
      load_tile<threads>(shared.tile, old.part(task.top, task.left, height, width), triangle());
      finish_loads<threads>();
      finish([](auto pack) { return pack; });
    } else {
      finish([](auto pack) { return decltype(pack){}; });
    }
    __syncthreads(); // The whole tile is in shared memory.
    if (stray) {
      const int at = from + run - stray;
      add_outer_products<threads>(shared.tile, a[task.operands].part(task.top, at, height, stray),
                                  a.conj, b[task.operands].part(at, task.left, stray, width),
                                  b.conj, alpha);
      __syncthreads(); // Other threads store these entries.
    }
    store_tile<threads>(d[task.result].part(task.top, task.left, height, width), shared.tile,
                        triangle());
    if (task.end - task.begin - done <= Sum::kLongest) return;
    __syncthreads(); // The tile is stored, and its memory is free for the stages.
  }
}
