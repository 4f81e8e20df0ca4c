// Copies the lower triangle of each Hermitian A, scaled by a power of two to entries near 1, and
// zeroes the other; a block for each. NaN or Inf makes the scale NaN and `info` 1.
#include "core/ptx.cuh"
#include "core/team.cuh"
#include "core/view.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    normalize_hermitian(const T* a_data, Layout a_layout, T* copy_data, Layout copy_layout,
                        Real<T>* scales, int* info, Batch batch, int n) {
  using R = Real<T>;
  auto& block = shared_memory<Block<32 * WARPS>>();
  const Window<const T> a = matrix_of(a_data, a_layout, batch, blockIdx.x, n, n);
  const Window<T> copy = matrix_of(copy_data, copy_layout, batch, blockIdx.x, n, n);
  const auto entry = [&](int row, int col) {
    if (row < col) return from_real<T>(0);
    const T stored = conj_if(a.at(row, col), a_layout.conj);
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
    if (info) info[blockIdx.x] = failed;
  }
}
