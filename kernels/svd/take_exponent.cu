// Copies each matrix as 2^-e A, with its largest entry near 1, so that its QR neither overflows nor
// underflows. A warp takes each of a matrix's `parts` runs of entries.
//
// With several parts it is launched twice: without `exponents` it only leaves the largest entry of
// each run in `sizes`. NaN and Inf are copied, and with `spoil` make the whole copy NaN.
#include "core/grid.cuh"
#include "core/team.cuh"
#include "svd/exponents.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    take_exponent(Batch<const T> a_batch, Batch<T> copy_batch, Real<T>* sizes, int* exponents,
                  int parts, int spoil) {
  using R = Real<T>;
  const unsigned task = first_of_warp<kBlockThreads / 32, 1>();
  const unsigned matrix = task / parts, part = task % parts, lane = threadIdx.x % 32;
  if (matrix >= a_batch.count) return;
  const bool down = a_batch.cols == 1 || a_batch[0].column_major();
  const Window<const T> a = a_batch[matrix].transposed_if(down);
  const Window<T> copy = copy_batch[matrix].transposed_if(down);

  const long long entries = 1ll * a.rows * a.cols, run = (entries / parts + 32) / 32 * 32;
  const long long begin = part * run + lane, end = min(entries, (part + 1) * run);
  const int cols = max(a.cols, 1), top = begin / cols, left = begin % cols;
  const auto for_each = [&](auto visit) {
    int row = top, col = left;
#pragma unroll 4
    for (long long at = begin; at < end; at += 32) {
      visit(row, col);
      row += 32 / cols, col += 32 % cols;
      if (col >= cols) ++row, col -= cols;
    }
  };

  R largest = 0;
  if (parts == 1 || !exponents) {
    for_each([&](int row, int col) {
      const R size = magnitude(a.at(row, col));
      if (spoil || size < infinity<R>()) largest = fmax(largest, size);
    });
  } else {
    for (int other = lane; other < parts; other += 32) {
      largest = fmax(largest, sizes[task - part + other]);
    }
  }
  largest = Lanes<32>::largest(largest);
  if (!exponents) {
    if (lane == 0) sizes[task] = largest;
    return;
  }

  const int exponent = full_exponent(largest);
  if (part == 0 && lane == 0) exponents[matrix] = exponent;
  const Power<R> scale(-exponent);
  for_each([&](int row, int col) {
    copy.at(row, col) = largest < infinity<R>() ? scale.times(a.at(row, col)) : not_a_number<T>();
  });
}
