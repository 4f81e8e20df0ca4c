// Copies each matrix as 2^-e A, with its largest entry near 1, so that its QR neither overflows nor
// underflows. With `columns` above 1, each column has an exponent of its own. `lanes` lanes take
// each of `parts` runs of a matrix's entries, or of a column's.
//
// With several parts it is launched twice: without `exponents` it only leaves the largest entry of
// each run in `sizes`. NaN and Inf are copied, and with `spoil` make the whole copy NaN.
#include "core/grid.cuh"
#include "svd/exponents.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    take_exponent(Batch<const T> a_batch, Batch<T> copy_batch, Real<T>* sizes, int* exponents,
                  int columns, int parts, int lanes, int spoil) {
  using R = Real<T>;
  const Entry place = Entry::of_thread(parts * columns, lanes);
  const unsigned matrix = place.matrix, task = place.row, lane = place.col;
  const bool present = matrix < a_batch.count;
  const int part = task / columns, own = task % columns, width = a_batch.cols / columns;
  const bool down = width == 1 || a_batch[0].column_major();
  const auto piece_of = [&](const auto& batch) {
    return batch[present ? matrix : 0].part(0, own, batch.rows, width).transposed_if(down);
  };
  const Window<const T> a = piece_of(a_batch);
  const Window<T> copy = piece_of(copy_batch);
  const long long piece = 1ll * matrix * columns + own;

  const long long entries = present ? 1ll * a.rows * a.cols : 0;
  const long long run = (entries / parts + 32) / 32 * 32;
  const long long begin = part * run + lane, end = min(entries, (part + 1) * run);
  const int cols = max(a.cols, 1), top = begin / cols, left = begin % cols;
  const auto for_each = [&](auto visit) {
    int row = top, col = left;
#pragma unroll 4
    for (long long at = begin; at < end; at += lanes) {
      visit(row, col);
      row += lanes / cols, col += lanes % cols;
      if (col >= cols) ++row, col -= cols;
    }
  };

  R largest = 0;
  if (parts == 1 || !exponents) {
    for_each([&](int row, int col) {
      const R size = magnitude(a.at(row, col));
      if (spoil || size < infinity<R>()) largest = fmax(largest, size);
    });
  } else if (present) {
    for (int other = lane; other < parts; other += lanes) {
      largest = fmax(largest, sizes[piece * parts + other]);
    }
  }
  largest = across(lanes, largest, [](R x, R y) { return fmax(x, y); });
  if (!present) return;
  if (!exponents) {
    if (lane == 0) sizes[piece * parts + part] = largest;
    return;
  }

  const int exponent = full_exponent(largest);
  if (part == 0 && lane == 0) exponents[piece] = exponent;
  const Power<R> scale(-exponent);
  for_each([&](int row, int col) {
    copy.at(row, col) = largest < infinity<R>() ? scale.times(a.at(row, col)) : not_a_number<T>();
  });
}
