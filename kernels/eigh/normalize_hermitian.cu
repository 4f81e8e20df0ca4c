// Copies the lower triangle of each Hermitian A, scaled by a power of two to entries near 1, and
// zeroes the other; a block for each, whose threads take the entries in turn. NaN or Inf makes the
// scale NaN and `info` 1.
#include "core/grid.cuh"
#include "core/info.cuh"
#include "core/team.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    normalize_hermitian(Batch<const T> a_batch, Batch<T> copy_batch, Real<T>* scales, Info info) {
  const int n = a_batch.rows;
  using R = Real<T>;
  auto& block = shared_memory<Block<kBlockThreads>>();
  const Window<const T> a = a_batch[blockIdx.x];
  const Window<T> copy = copy_batch[blockIdx.x];
  const auto entry = [&](int row, int col) {
    if (row < col) return from_real<T>(0);
    const T stored = conj_if(a.at(row, col), a_batch.conj);
    return row == col ? from_real<T>(real(stored)) : stored;
  };
  const bool down = a.column_major();
  const R largest = largest_of(block, 0, n * n, [&](unsigned i) {
    return magnitude(entry(down ? i % n : i / n, down ? i / n : i % n));
  });
  const bool failed = largest == infinity<R>();
  const R scale = failed ? not_a_number<R>() : normalizer(largest);
  share(block, 0, n * n, [&](unsigned i) { copy.at(i % n, i / n) = entry(i % n, i / n) * scale; });
  if (threadIdx.x == 0) {
    scales[blockIdx.x] = scale;
    if (info) info.report(blockIdx.x, failed);
  }
}
