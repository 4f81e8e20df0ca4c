// D = alpha A B + beta C in double precision, from the digits that slice_int8.cu has made of A and
// B. A block takes 64 lines of each, and a warp 32 by 16 of them. A complex entry is four sums.
//
// The digits' error is relative to the largest entries of two lines. A warp that cannot accept that
// for some entries works out its sums again in FP64, from A and B themselves. Only those entries
// take the new values, so none depends on any row or column but its own.
//
// It takes the matrices from `first` on. With several `parts` of K, C and D have a matrix for each,
// and a part that K does not reach is left alone.
// `c` is null when beta is 0, and may be `d`. With `uplo` 1 only the lower triangle of D is
// computed; entries of the other that share a tile with it become zero.
#include "core/view.cuh"
#include "gemm/digit_sums.cuh"
#include "gemm/task.cuh"

constexpr int kThreads = 256;

// A lane's entries of a tile of D.
template <class T> struct Share {
  static constexpr int kLines = kLinesPerRow<T>, kCount = 4 / kLines; // Down, and across.
  static constexpr int kRows = kTileLines / kLines, kCols = kRows;    // Of the tile.
  T at[kCount][kCount] = {};

  static __forceinline__ int first_a_line() { return threadIdx.x / 128 * 32; }
  static __forceinline__ int first_b_line() { return threadIdx.x / 32 % 4 * 16; }
  static __forceinline__ int row(int i) {
    return first_a_line() / kLines + threadIdx.x % 32 / 4 + 8 * i;
  }
  static __forceinline__ int col(int j) {
    return first_b_line() / kLines + threadIdx.x % 4 * 2 + j % 2 + 8 * (j / 2);
  }

  template <class Visit> static __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int j = 0; j < kCount; ++j) visit(i, j);
    }
  }
};

template <int STAGES> struct Shared {
  Step a[STAGES], b[STAGES];
  LineScale scales[2][kTileLines]; // Of A, and of B.
};

// Adds `count` steps of each operand, at least one, behind a pipeline of copies.
template <class T, int STAGES, class Sums>
__forceinline__ void add_steps(Sums& sums, Shared<STAGES>& shared, const T* a_digits,
                               const T* b_digits, int count) {
  using Bytes = Step::Bytes;
  constexpr int pieces = sizeof(Step) / sizeof(Bytes), each = pieces / kThreads;
  // A thread's pieces are so close that their offsets fit the instruction.
  const int own = threadIdx.x / 32 * 32 * each + threadIdx.x % 32;
  const Bytes* a = reinterpret_cast<const Bytes*>(a_digits) + own;
  const Bytes* b = reinterpret_cast<const Bytes*>(b_digits) + own;
  const auto load = [&](int slot, int step) {
    if (step < count) {
#pragma unroll
      for (int at = 0; at < 32 * each; at += 32) {
        copy_async(reinterpret_cast<Bytes*>(shared.a + slot) + own + at, a + at, true);
        copy_async(reinterpret_cast<Bytes*>(shared.b + slot) + own + at, b + at, true);
      }
    }
    a += pieces, b += pieces;
    commit_copies(); // Even of nothing, so that wait_copies always counts the same.
  };
#pragma unroll
  for (int slot = 0; slot < STAGES - 1; ++slot) load(slot, slot);
  int step = 0, slot = 0, previous = STAGES - 1;
#pragma unroll 1
  do {
    wait_copies<STAGES - 2>();
    __syncthreads(); // This stage has landed, and no warp still reads the previous one.
    sums.add(shared.a[slot], Share<T>::first_a_line(), shared.b[slot], Share<T>::first_b_line(),
             [&] { load(previous, step + STAGES - 1); });
    previous = slot, slot = slot == STAGES - 1 ? 0 : slot + 1;
  } while (++step < count);
}

// The guard accepts a sum whose mean term is at least 2^-10 of its scales. Its digits are then
// within 2.25 eps of |A| |B|. Cholesky can do without that, but for lines with no positive entry:
// in an M-matrix nothing cancels, so FP64 gets even the tiniest entries right.
template <bool GUARDED> __forceinline__ bool accepts(LineScale a, LineScale b, int bound) {
  const int terms = min(a.nonzeros(), b.nonzeros());
  const bool in_range = abs(a.exponent() + b.exponent()) <= DigitSums<GUARDED>::kWidestScale;
  if constexpr (GUARDED) return in_range & (bound >= 16 * terms);
  return in_range & ((terms == 0) | a.has_positive() | b.has_positive());
}

// A B in FP64, for a tile's rows of A and columns of B. Those instructions are so slow that loads
// from global memory keep up with them.
template <class T>
__forceinline__ Share<T> native_product(const Window<const T>& a, const Window<const T>& b,
                                        bool conjugate_a, bool conjugate_b) {
  constexpr int count = Share<T>::kCount, run = 64; // One running sum would lose accuracy.
  const T *left[count], *right[count];
#pragma unroll
  for (int i = 0; i < count; ++i) {
    left[i] = &a.at(min(Share<T>::row(i), a.rows - 1), 0);
    right[i] = &b.at(0, min(Share<T>::col(i), b.cols - 1));
  }
  Share<T> total;
#pragma unroll 1
  for (int begin = 0; begin < a.cols; begin += run) {
    Share<T> sum;
#pragma unroll 2
    for (int k = begin; k < min(a.cols, begin + run); ++k) {
      T x[count], y[count];
#pragma unroll
      for (int i = 0; i < count; ++i) {
        x[i] = conj_if(left[i][k * a.col_stride], conjugate_a);
        y[i] = conj_if(right[i][k * b.row_stride], conjugate_b);
      }
      Share<T>::each([&](int i, int j) { sum.at[i][j] = mul_add(x[i], y[j], sum.at[i][j]); });
    }
    Share<T>::each([&](int i, int j) { total.at[i][j] = total.at[i][j] + sum.at[i][j]; });
  }
  return total;
}

__forceinline__ double negated_if(double x, bool flip) {
  return conj_if(complex128{0, x}, flip).im;
}

// C = alpha S + beta C, with no FP64 instruction that the scalars make needless.
template <class T> __forceinline__ void combine(Share<T>& c, T beta, const Share<T>& s, T alpha) {
  if (real(beta) != 1 || imag(beta) != 0) {
    Share<T>::each([&](int i, int j) { c.at[i][j] = scaled(c.at[i][j], beta); });
  }
  if constexpr (kIsComplex<T>) {
    if (alpha.im == 0) { // As in `scaled`.
      return Share<T>::each([&](int i, int j) {
        const T x = s.at[i][j], z = c.at[i][j];
        c.at[i][j] = {fma(x.re, alpha.re, z.re), fma(x.im, alpha.re, z.im)};
      });
    }
  }
  Share<T>::each([&](int i, int j) { c.at[i][j] = mul_add(s.at[i][j], alpha, c.at[i][j]); });
}

template <class T, int STAGES, bool GUARDED>
__global__ void __launch_bounds__(kThreads, 1)
    gemm_int8(Batch<const T> a, Batch<const T> b, Batch<const T> c, Batch<T> d, T alpha, T beta,
              Batch<const T> a_digits, Batch<const LineScale> a_scales, Batch<const T> b_digits,
              Batch<const LineScale> b_scales, unsigned first, unsigned parts, int uplo) {
  using Own = Share<T>;
  constexpr int side = Own::kRows, lines = Own::kLines;
  declare_tasks<1, side, side>();
  auto& shared = shared_memory<Shared<STAGES>>();
  const Task<Own> task(blockIdx.x, d.rows, d.cols, 0, 1);
  int top = task.top, left = task.left, slab = task.result;
  const auto triangle = [&] { return Triangle{uplo, 0}.from(top, left); };
  const int begin = slab % parts * a_digits.cols, depth = min(a_digits.cols, a.cols - begin);
  if (triangle().misses(side, side) || depth <= 0) return;

  if (const int line = threadIdx.x; line < kTileLines) { // In one group with the first stage.
    copy_async(shared.scales[0] + line, &a_scales[slab].at(0, top * lines + line), true);
    copy_async(shared.scales[1] + line, &b_scales[slab].at(0, left * lines + line), true);
  }
  DigitSums<GUARDED> sums;
  add_steps(sums, shared, &a_digits[slab].at(top, 0), &b_digits[slab].at(left, 0),
            ceil_div(depth, kStepDepth));

  pin(top), pin(left), pin(slab); // What follows from them is not worth registers during the sum.
  const auto tile_of = [&](const auto& batch) {
    return batch[first * parts + slab].part(top, left, side, side);
  };
  const auto inside = [&](int i, int j) {
    return (top + Own::row(i) < d.rows) & (left + Own::col(j) < d.cols);
  };
  const auto wanted = [&](int i, int j) {
    return inside(i, j) & triangle().has(Own::row(i), Own::col(j));
  };

  Own result;
  if (c.data) {
    const Window<const T> old = tile_of(c);
    Own::each([&](int i, int j) {
      if (wanted(i, j)) result.at[i][j] = old.at(Own::row(i), Own::col(j));
    });
  }

  Own product;
  int refused = 0; // A bit for each entry.
  Own::each([&](int i, int j) {
    // Of part p of A and part q of B.
    const auto sum = [&](int p, int q) {
      const LineScale of_a = shared.scales[0][line_of<T>(Own::row(i), p)];
      const LineScale of_b = shared.scales[1][line_of<T>(Own::col(j), q)];
      const bool accepted = accepts<GUARDED>(of_a, of_b, sums.bound(lines * i + p, j + 2 * q));
      refused |= (wanted(i, j) & !accepted) << (4 * i + j);
      return sums.value(lines * i + p, j + 2 * q, of_a.exponent() + of_b.exponent());
    };
    if constexpr (kIsComplex<T>) {
      product.at[i][j] = {sum(0, 0) - negated_if(sum(1, 1), a.conj != b.conj),
                          negated_if(sum(1, 0), a.conj) + negated_if(sum(0, 1), b.conj)};
    } else {
      product.at[i][j] = sum(0, 0);
    }
  });
  if (__ballot_sync(kWholeWarp, refused)) {
    const unsigned matrix = first + slab / parts;
    const Own native = native_product(a[matrix].part(top, begin, side, depth),
                                      b[matrix].part(begin, left, depth, side), a.conj, b.conj);
    Own::each([&](int i, int j) {
      if (refused >> (4 * i + j) & 1) product.at[i][j] = native.at[i][j];
    });
  }

  combine(result, beta, product, alpha);
  const Window<T> tile = tile_of(d);
  Own::each([&](int i, int j) {
    if (inside(i, j)) tile.at(Own::row(i), Own::col(j)) = wanted(i, j) ? result.at[i][j] : T{};
  });
}
