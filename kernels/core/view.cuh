// Matrices in global memory. Layout and Batch mirror cholsolve/launches/arguments.py.
#pragma once
#include "core/scalar.cuh"

constexpr int kBatchAxes = 4;

// The direction, if any, in which a matrix is made of aligned 16-byte packs.
enum Packed : int { kAlongRows = 1, kAlongColumns = 2 };

// Signed strides in elements; batch axes run from the fastest to the slowest.
struct Layout {
  long long row, col, batch[kBatchAxes];
  int packed, conj;
};

// The matrices of one launch. The slowest axis needs no extent.
struct Batch {
  unsigned count, extent[kBatchAxes - 1];

  __forceinline__ long long offset(const Layout& layout, unsigned index) const {
    if (extent[0] == count) return index * layout.batch[0];
    long long sum = 0;
#pragma unroll
    for (int axis = 0; axis < kBatchAxes - 1; ++axis) {
      sum += index % extent[axis] * layout.batch[axis];
      index /= extent[axis];
    }
    return sum + index * layout.batch[kBatchAxes - 1];
  }
};

// The entries with sign * (col - row) <= offset.
struct Triangle {
  int sign, offset;

  static __forceinline__ Triangle whole() { return {0, 0}; }
  static __forceinline__ Triangle lower() { return {1, 0}; }

  __forceinline__ bool has(int row, int col) const { return sign * (col - row) <= offset; }
  __forceinline__ Triangle transposed_if(bool swap) const { return {swap ? -sign : sign, offset}; }
  __forceinline__ Triangle from(int row, int col) const {
    return {sign, offset - sign * (col - row)};
  }
};

// A rectangle of one matrix.
template <class T> struct Window {
  static constexpr bool kSingle = true;
  T* data;
  long long row_stride, col_stride;
  int rows, cols, packed;

  __forceinline__ int count() const { return 1; }
  __forceinline__ T* address(int, int row, int col) const { return &at(row, col); }
  __forceinline__ T& at(int row, int col) const {
    return data[row * row_stride + col * col_stride];
  }
  __forceinline__ bool column_major() const { return llabs(row_stride) < llabs(col_stride); }

  // At most height x width entries from (row, col), which are multiples of the pack size.
  __forceinline__ Window part(int row, int col, int height, int width) const {
    return {&at(row, col),          row_stride, col_stride, min(height, rows - row),
            min(width, cols - col), packed};
  }
  __forceinline__ Window transposed_if(bool swap) const {
    if (!swap) return *this;
    return {data, col_stride, row_stride, cols, rows, (packed >> 1) | (packed & 1) << 1};
  }
};

template <class T>
__forceinline__ Window<T> matrix_of(T* data, const Layout& layout, const Batch& batch,
                                    unsigned index, int rows, int cols) {
  return {data + batch.offset(layout, index), layout.row, layout.col, rows, cols, layout.packed};
}

// Consecutive matrices of a batch: at most `limit`, from `first` on.
template <class T> struct Stack : Window<T> {
  static constexpr bool kSingle = false;
  const Layout& layout;
  const Batch& batch;
  unsigned first, limit;

  __forceinline__ int count() const { return min(limit, batch.count - first); }
  __forceinline__ T* address(int matrix, int row, int col) const {
    return &this->at(row, col) + batch.offset(layout, first + matrix);
  }
  __forceinline__ Stack transposed_if(bool swap) const {
    return {Window<T>::transposed_if(swap), layout, batch, first, limit};
  }
};

template <class T>
__forceinline__ Stack<T> stack_of(T* data, const Layout& layout, const Batch& batch, unsigned first,
                                  unsigned limit, int n) {
  return {{data, layout.row, layout.col, n, n, layout.packed}, layout, batch, first, limit};
}
