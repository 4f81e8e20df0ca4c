// D = alpha A B + beta C, for A of m x k and B of k x n, with a block for each tile of D.
// Each warp sums a rectangle of the tile in its registers.
//
// Complex operands stay interleaved: each tile is loaded once and feeds all four real products.
// `c` is null when beta is 0, and may be `d`. With `uplo` 1 only the lower triangle of D is
// computed and with -1 the upper; entries of the other that share a tile with it become zero.
//
// K may be split into `splits` parts. D then has that many matrices for each of A, one a part.
#include "core/product.cuh"

// The columns of K from `begin` up to `end`.
struct Depth {
  int begin, end;

  // Parts are as equal as whole pieces allow, which keeps their loads aligned.
  static __forceinline__ Depth of_part(unsigned part, unsigned parts, int k) {
    constexpr int piece = 64;
    const unsigned pieces = ceil_div(k, piece), each = pieces / parts, longer = pieces % parts;
    const auto start = [&](unsigned at) { return int(at * each + min(at, longer)) * piece; };
    return {start(part), min(k, start(part + 1))};
  }
};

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

  // Blocks go down bands of 8 rows of tiles, so that those in flight share their operands in L2.
  const unsigned down = ceil_div(m, height), across = ceil_div(n, width);
  const unsigned place = blockIdx.x % (down * across);
  const unsigned band = place / (8 * across) * 8, band_rows = min(8u, down - band);
  const unsigned turn = place - band * across;
  int top = (band + turn % band_rows) * height, left = turn / band_rows * width;
  const auto triangle = [&] { return Triangle{uplo, 0}.from(top, left); };
  if (!triangle().has(height - 1, 0) && !triangle().has(0, width - 1)) return;
  int result = blockIdx.x / (down * across), matrix = result;
  Depth depth{0, k};
  if (splits > 1) matrix = result / splits, depth = Depth::of_part(result % splits, splits, k);

  // Each run of K is summed in registers and then added to D, as C is to the first.
#pragma unroll 1
  for (bool first = true;; first = false) {
    // Or what follows from these is kept through the main loop, and spills.
    const auto forget = [&] { pin(top), pin(left), pin(matrix), pin(result); };
    const int run = min(Sum::kLongest, depth.end - depth.begin);
    forget();
    // conj(A) B = conj(A conj(B)), so the loop only ever conjugates B.
    Sum sum(shared.stages, {a[matrix].part(top, depth.begin, height, run)},
            {b[matrix].transposed_if(true).part(left, depth.begin, width, run)}, a.conj != b.conj);
    sum.add(0, run);
    forget();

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
      const Window<const T> old = first ? c[result] : d[result].as_const();
      load_tile<threads>(shared.tile, old.part(top, left, height, width), triangle());
      finish_loads<threads>();
      finish([](auto pack) { return pack; });
    } else {
      finish([](auto pack) { return decltype(pack){}; });
    }
    __syncthreads(); // The whole tile is in shared memory.
    store_tile<threads>(d[result].part(top, left, height, width), shared.tile, triangle());
    depth.begin += Sum::kLongest;
    if (depth.begin >= depth.end) return;
    __syncthreads(); // The tile is stored, and its memory is free for the stages.
  }
}
