// D = alpha A B + beta C, for A of m x k and B of k x n, with a block for each tile of D.
//
// Complex operands stay interleaved: each tile is loaded once and feeds all four real products.
// `c` is null when beta is 0, and may be `d`. With `side` 1 only the lower triangle of D is
// computed and with -1 the upper; entries of the other that share a tile with it become zero.
#include "core/product.cuh"

template <class T, class Shape, bool A_DEPTH_MAJOR, bool B_DEPTH_MAJOR>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    gemm(const T* a_data, Layout a_layout, const T* b_data, Layout b_layout, const T* c_data,
         Layout c_layout, T* d_data, Layout d_layout, Batch batch, int m, int n, int k, T alpha,
         T beta, int side) {
  constexpr int height = Shape::kRows, width = Shape::kCols, threads = Shape::kThreads;
  using Sum = Product<T, Shape, A_DEPTH_MAJOR, B_DEPTH_MAJOR>;
  union Shared {
    typename Sum::Stages stages;
    Tile<T, height, width> tile;
  };
  Shared& shared = shared_memory<Shared>();

  // Blocks go down bands of 8 rows of tiles, so that those in flight share their operands in L2.
  const unsigned down = ceil_div(m, height), across = ceil_div(n, width);
  const unsigned matrix = blockIdx.x / (down * across), place = blockIdx.x % (down * across);
  const unsigned band = place / (8 * across) * 8, band_rows = min(8u, down - band);
  const unsigned turn = place - band * across;
  const int top = (band + turn % band_rows) * height, left = turn / band_rows * width;
  const Triangle triangle = Triangle{side, 0}.from(top, left);
  if (!triangle.has(height - 1, 0) && !triangle.has(0, width - 1)) return;

  const Window<const T> a = matrix_of(a_data, a_layout, batch, matrix, m, k);
  const Window<const T> b = matrix_of(b_data, b_layout, batch, matrix, k, n).transposed_if(true);
  // conj(A) B = conj(A conj(B)), so the loop only ever conjugates B.
  Sum sum(shared.stages, {a.part(top, 0, height, k)}, {b.part(left, 0, width, k)},
          a_layout.conj != b_layout.conj);
  sum.add(0, k);

  if (c_data) {
    const Window<const T> c = matrix_of(c_data, c_layout, batch, matrix, m, n);
    load_tile<threads>(shared.tile, c.part(top, left, height, width), triangle);
    finish_loads<threads>();
  }
  sum.finish([&](int row, int col, auto pack) {
    constexpr int count = sizeof(pack) / sizeof(T);
    Pack<T, count>& home = pack_at<count>(shared.tile.row(row) + col);
    Pack<T, count> old{};
    if (c_data) old = home;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      pack.at[i] = scaled(conj_if(pack.at[i], a_layout.conj), alpha) + scaled(old.at[i], beta);
    }
    home = pack;
  });
  __syncthreads(); // The whole tile is in shared memory.
  const Window<T> d = matrix_of(d_data, d_layout, batch, matrix, m, n);
  store_tile<threads>(d.part(top, left, height, width), shared.tile, triangle);
}
