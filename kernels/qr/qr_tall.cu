// Householder QR, in place, of m x n panels with n <= Shape::kCols and any m >= n, as a relay
// (core/relay.cuh).
//
// A slab reports its share of the column's norm and of its products with the later columns
// together, so a step needs one reduction. `notes` has kCols + 2 rows of slabs + 2 elements.
#include "core/reflector.cuh"
#include "core/relay.cuh"

// A slab scales its part of the column twice: by the normalizer of its largest entry, to sum the
// squares, and then by this, to a norm below 1, so that its products cannot overflow.
template <class R> __forceinline__ R shrinkage(R squares) {
  return power_of_two<R>(-1 - (max(exponent_of(squares), -120) >> 1));
}

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    qr_tall(T* a_data, Layout a_layout, T* tau_data, Layout tau_layout, T* note_data,
            Layout note_layout, Board* board, Batch batch, int m, int n) {
  using R = Real<T>;
  constexpr int width = Shape::kCols, warps = Shape::kWarps;
  struct Notes {
    Reflector<T> reflector;
    T factors[width]; // conj(tau) v^H A
    T reports[1];     // A row for each product, then the largest entries and the squares.
  };
  struct Shared {
    typename Relay<T, Shape>::Shared relay;
    T factors[width];
  };
  Shared& shared = shared_memory<Shared>();
  Relay<T, Shape> relay(shared.relay, board, batch, m);
  const Window<T> a = matrix_of(a_data, a_layout, batch, relay.matrix, m, n);
  Notes& notes = *reinterpret_cast<Notes*>(note_data + batch.offset(note_layout, relay.matrix));
  const Columns<T> slab = relay.columns(), reports{notes.reports, relay.slabs};
  T *const largests = reports[width], *const sums = reports[width + 1];
  const int top = relay.top();
  Lanes<32> warp;

  const auto apply = [&](int j, int rows) {
    const Reflector<T> reflector = notes.reflector;
    if (threadIdx.x > j && threadIdx.x < n)
      shared.factors[threadIdx.x] = notes.factors[threadIdx.x];
    __syncthreads(); // The factors are in shared memory.
    for (int i = max(0, j - top) + threadIdx.x; i < rows; i += Shape::kThreads) {
      const T v = top + i == j ? from_real<T>(1) : reflector.entry(slab[j][i]);
      slab[j][i] = top + i == j ? from_real<T>(reflector.beta) : v;
#pragma unroll 4
      for (int k = j + 1; k < n; ++k) slab[k][i] = mul_add(-v, shared.factors[k], slab[k][i]);
    }
  };
  const auto report = [&](int j, int rows) {
    const int begin = max(0, j + 1 - top);
    const T* const x = slab[j];
    const R largest = largest_of(warp, begin, rows, [&](int i) { return magnitude(x[i]); });
    const R scale = normalizer(largest);
    const R squares =
        sum_of<R>(warp, begin, rows, [&](int i, R sum) { return sum + abs_squared(x[i] * scale); });
    if (threadIdx.x == 0) {
      largests[relay.slab] = from_real<T>(largest), sums[relay.slab] = from_real<T>(squares);
    }
    const R shrink = shrinkage(squares);
#pragma unroll 1
    for (int col = j + 1 + threadIdx.x / 32; col < n; col += warps) {
      const T dot = sum_of<T>(warp, begin, rows, [&](int i, T sum) {
        return mul_add(conj(x[i] * scale * shrink), slab[col][i], sum);
      });
      if (warp.rank() == 0) reports[col][relay.slab] = dot;
    }
  };
  const auto decide = [&](int j) {
    const T alpha = a.at(j, j);
    const R largest = largest_of(warp, 0, relay.slabs, [&](int i) { return real(largests[i]); });
    const R scale = Reflector<T>::scale_for(alpha, largest);
    // From a slab's scale to the column's.
    const auto ratio = [&](int i) {
      return scale * power_of_two<R>(exponent_of(real(largests[i])));
    };
    const R squares = sum_of<R>(warp, 0, relay.slabs, [&](int i, R sum) {
      return fma(real(sums[i]) * ratio(i), ratio(i), sum);
    });
    const auto reflector = Reflector<T>::of(alpha, largest, squares);
    if (threadIdx.x == 0) {
      notes.reflector = reflector;
      matrix_of(tau_data, tau_layout, batch, relay.matrix, n, 1).at(j, 0) = reflector.tau;
    }
#pragma unroll 1
    for (int col = j + 1 + threadIdx.x / 32; col < n; col += warps) {
      const T dot = sum_of<T>(warp, 0, relay.slabs, [&](int i, T sum) {
        const R weight = ratio(i) * normalizer(shrinkage(real(sums[i])));
        return mul_add(conj(reflector.inverse) * weight, reports[col][i], sum);
      });
      if (warp.rank() == 0) notes.factors[col] = conj(reflector.tau) * (a.at(j, col) + dot);
    }
  };
  relay.run(a, apply, report, decide);
}
