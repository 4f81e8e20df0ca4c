// Householder QR, in place, of m x n panels with n <= COLS and any m >= n. core/multi_block.cuh
// gives the blocks; a thread updates a row of its slab, and a warp sums down a column.
//
// A slab finds its share of the column's norm and of its products with the later columns together,
// so a step needs one reduction.
#include "core/multi_block.cuh"
#include "core/reflector.cuh"

// A slab scales its part of the column twice: by the normalizer of its largest entry, to sum the
// squares, and then by this, to a norm below 1, so that its products cannot overflow.
template <class R> __forceinline__ R shrinkage(R squares) {
  return power_of_two<R>(-1 - (max(exponent_of(squares), -120) >> 1));
}

template <class T, int ROWS, int COLS, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    qr_tall(Batch<T> a_batch, Batch<T> tau, char* scratch, Flags* flags) {
  using Panel = MultiBlockPanel<T, ROWS, COLS, 32 * WARPS>;
  const int n = a_batch.cols;
  using R = Real<T>;
  struct Partials {
    Reflector<T> reflector;
    T factors[COLS]; // conj(tau) v^H A
    T dots[1];       // A row for each product, then the largest entries and the squares.
  };
  struct Shared {
    typename Panel::Shared panel;
    T factors[COLS];
  };
  Shared& shared = shared_memory<Shared>();
  Panel panel(shared.panel, flags, a_batch);
  const Window<T> a = a_batch[panel.matrix];
  Partials& partials = *workspace<Partials, T[COLS + 2]>(scratch, panel.matrix, panel.slabs);
  const Columns<T> slab = panel.columns(), dots{partials.dots, panel.slabs};
  T *const largests = dots[COLS], *const sums = dots[COLS + 1];
  const int top = panel.top();
  Lanes<32> warp;

  const auto apply = [&](int j, int rows) {
    const Reflector<T> reflector = partials.reflector;
    if (threadIdx.x > j && threadIdx.x < n)
      shared.factors[threadIdx.x] = partials.factors[threadIdx.x];
    __syncthreads(); // The factors are in shared memory.
    for (int i = max(0, j - top) + threadIdx.x; i < rows; i += 32 * WARPS) {
      const T v = top + i == j ? from_real<T>(1) : reflector.entry(slab[j][i]);
      slab[j][i] = top + i == j ? from_real<T>(reflector.beta) : v;
#pragma unroll 4
      for (int k = j + 1; k < n; ++k) slab[k][i] = mul_add(-v, shared.factors[k], slab[k][i]);
    }
  };
  const auto partial = [&](int j, int rows) {
    const int begin = max(0, j + 1 - top);
    const T* const x = slab[j];
    const R largest = largest_of(warp, begin, rows, [&](int i) { return magnitude(x[i]); });
    const R scale = normalizer(largest);
    const R squares =
        sum_of<R>(warp, begin, rows, [&](int i, R sum) { return sum + abs_squared(x[i] * scale); });
    if (threadIdx.x == 0) {
      largests[panel.slab] = from_real<T>(largest), sums[panel.slab] = from_real<T>(squares);
    }
    const R shrink = shrinkage(squares);
#pragma unroll 1
    for (int col = j + 1 + threadIdx.x / 32; col < n; col += WARPS) {
      const T dot = sum_of<T>(warp, begin, rows, [&](int i, T sum) {
        return mul_add(conj(x[i] * scale * shrink), slab[col][i], sum);
      });
      if (warp.rank() == 0) dots[col][panel.slab] = dot;
    }
  };
  const auto reduce = [&](int j) {
    const T alpha = a.at(j, j);
    const R largest = largest_of(warp, 0, panel.slabs, [&](int i) { return real(largests[i]); });
    const R scale = Reflector<T>::scale_for(alpha, largest);
    // From a slab's scale to the column's.
    const auto ratio = [&](int i) {
      return scale * power_of_two<R>(exponent_of(real(largests[i])));
    };
    const R squares = sum_of<R>(warp, 0, panel.slabs, [&](int i, R sum) {
      return fma(real(sums[i]) * ratio(i), ratio(i), sum);
    });
    const auto reflector = Reflector<T>::of(alpha, largest, squares);
    if (threadIdx.x == 0) {
      partials.reflector = reflector;
      tau[panel.matrix].at(j, 0) = reflector.tau;
    }
#pragma unroll 1
    for (int col = j + 1 + threadIdx.x / 32; col < n; col += WARPS) {
      const T dot = sum_of<T>(warp, 0, panel.slabs, [&](int i, T sum) {
        const R weight = ratio(i) * normalizer(shrinkage(real(sums[i])));
        return mul_add(conj(reflector.inverse) * weight, dots[col][i], sum);
      });
      if (warp.rank() == 0) partials.factors[col] = conj(reflector.tau) * (a.at(j, col) + dot);
    }
  };
  panel.run(a, apply, partial, reduce);
}
