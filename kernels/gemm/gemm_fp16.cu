// The lower triangle of D = C - A B^H in single precision, with a block for each tile of D. A and B
// come from split_fp16.cu. Each warp sums a rectangle of the tile in its registers.
//
// A and B are contiguous down their columns. With TRANSPOSED they are so along their rows, and it
// is the upper triangle of D = C - conj(A) B^T. `c` may be `d`. Entries of the other triangle that
// share a tile with this one become zero.
#include "core/occupancy.cuh"
#include "core/product.cuh"
#include "gemm/task.cuh"

// The largest tile that fits the registers has 64 KiB, and is halved on a card with no more shared
// memory than that. It gets as many stages as fit, up to 4.
template <class T> constexpr auto fp16_tiling() {
  constexpr int entries = (kSharedLimit > 65536 ? 65536 : 32768) / sizeof(T);
  constexpr int rows = smaller(128, entries / 64), cols = entries / rows, across = cols / 32;
  constexpr int stages = smaller(4, kSharedLimit / ((rows + cols) * (128 + 16)));
  return Tiling<rows, cols, 8 / across, across, stages, 1, Engine::fp16, kStrip<T>>{};
}

template <class T, bool TRANSPOSED, class Shape = decltype(fp16_tiling<T>())>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    gemm_fp16(Batch<const T> a, Batch<const float> a_scales, Batch<const T> b,
              Batch<const float> b_scales, Batch<const T> c, Batch<T> d) {
  const int m = same(d.rows, a.rows, c.rows), n = same(d.cols, b.rows, c.cols),
            k = same(a.cols, b.cols);
  constexpr int height = Shape::kRows, width = Shape::kCols, threads = Shape::kThreads;
  declare_tasks<1, height, width>();
  using Sum = Product<T, Shape, TRANSPOSED, TRANSPOSED>;
  struct Shared {
    union {
      typename Sum::Stages stages;
      Tile<T, height, width> tile;
    };
    alignas(16) float scales[height + width]; // Of the tile's rows, and then its columns.
  };
  Shared& shared = shared_memory<Shared>();

  Task<Shape> task(blockIdx.x, m, n, k, 1);
  const auto triangle = [&] { return Triangle{TRANSPOSED ? -1 : 1, 0}.from(task.top, task.left); };
  if (triangle().misses(height, width)) return;
  for (int line = threadIdx.x; line < height + width; line += threads) {
    const float* scale = line < height
                             ? &a_scales[task.result].at(min(task.top + line, m - 1), 0)
                             : &b_scales[task.result].at(min(task.left + line - height, n - 1), 0);
    copy_async(shared.scales + line, scale, true); // In one group with the first stage.
  }
  Sum sum(shared.stages, {a[task.result].part(task.top, 0, height, k)},
          {b[task.result].part(task.left, 0, width, k)}, true);
  sum.template add<true>(0, k);

  pin(task.top), pin(task.left); // What follows from them is not worth registers during the sum.
  load_tile<threads>(shared.tile, c[task.result].part(task.top, task.left, height, width),
                     triangle());
  finish_loads<threads>();
  sum.finish([&](int row, int col, auto pack) {
    constexpr int count = sizeof(pack) / sizeof(T);
    const Pack<float, count> scales = pack_at<count>(shared.scales + height + col);
    // One scale at a time, since their product may be out of range.
#pragma unroll
    for (int i = 0; i < count; ++i) {
      pack.at[i] = conj_if(pack.at[i], TRANSPOSED) * shared.scales[row] * scales.at[i];
    }
    subtract_pack(shared.tile.row(row) + col, pack);
  });
  __syncthreads(); // The whole tile is in shared memory.
  store_tile<threads>(d[task.result].part(task.top, task.left, height, width), shared.tile,
                      triangle());
}
