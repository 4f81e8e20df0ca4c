// Copies the lower triangle of each Hermitian A, scaled by a power of two to entries near 1, to the
// last rows of `copy`, and zeroes the rest. NaN or Inf makes the scale NaN and `info` 1.
//
// The `blocks` blocks of a matrix take its tiles in turn. Several need two launches: the first has
// no `scales`, and only leaves each block's largest entry in `sizes`.
#include "core/grid.cuh"
#include "core/info.cuh"
#include "core/team.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    normalize_hermitian(Batch<const T> a_batch, Batch<T> copy_batch, Real<T>* scales, Info info,
                        Real<T>* sizes, int blocks) {
  using R = Real<T>;
  constexpr int run = 32 * 32 / kBlockThreads;
  const int n = a_batch.rows, padding = copy_batch.rows - n;
  const unsigned matrix = blockIdx.x / blocks, own = blockIdx.x % blocks;
  auto& block = shared_memory<Block<kBlockThreads>>();
  const Window<const T> a = a_batch[matrix];
  const Window<T> copy = copy_batch[matrix];
  // Calls visit(row, col, entry) for this thread's places in `copy`. A warp has 8 x 4 of them at a
  // time, which suits either layout of A.
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const auto for_own = [&](auto visit) {
    const unsigned down = ceil_div(copy.rows, 32), tiles = down * ceil_div(n, 32);
#pragma unroll 1
    for (unsigned tile = own; tile < tiles; tile += blocks) {
      const int row = tile % down * 32 + warp % 4 * 8 + lane % 8 - padding;
      const int left = tile / down * 32 + warp / 4 * 4 * run + lane / 8;
      if (row >= n) continue;
      T entries[run];
#pragma unroll
      for (int k = 0; k < run; ++k) {
        entries[k] = left + 4 * k <= row ? a.at(row, left + 4 * k) : T{};
      }
#pragma unroll
      for (int k = 0; k < run; ++k) {
        const T entry = conj_if(entries[k], a_batch.conj);
        const int col = left + 4 * k;
        if (col < n) visit(row + padding, col, row == col ? from_real<T>(real(entry)) : entry);
      }
    }
  };

  R largest = 0;
  if (scales && sizes) {
    share(block, 0, blocks, [&](int i) { largest = fmax(largest, sizes[matrix * blocks + i]); });
  } else {
    for_own([&](int, int, T entry) { largest = fmax(largest, magnitude(entry)); });
  }
  largest = block.largest(largest);
  if (!scales) {
    if (threadIdx.x == 0) sizes[blockIdx.x] = largest;
    return;
  }
  const bool failed = largest == infinity<R>();
  const R scale = failed ? not_a_number<R>() : normalizer(largest);
  for_own([&](int row, int col, T entry) { copy.at(row, col) = entry * scale; });
  if (own == 0 && threadIdx.x == 0) {
    scales[matrix] = scale;
    if (info) info.report(matrix, failed);
  }
}
