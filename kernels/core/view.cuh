// Matrices in global memory.
#pragma once
#include "core/scalar.cuh"

// The direction, if any, in which a matrix is made of aligned 16-byte packs.
enum Packed : int { kAlongRows = 1, kAlongColumns = 2 };

// The entries with sign * (col - row) <= offset.
struct Triangle {
  int sign, offset;

  static __forceinline__ Triangle whole() { return {0, 0}; }
  static __forceinline__ Triangle lower() { return {1, 0}; }
  static __forceinline__ Triangle upper() { return {-1, 0}; }
  static __forceinline__ Triangle none() { return {0, -1}; }

  __forceinline__ bool has(int row, int col) const { return sign * (col - row) <= offset; }
  // Whether it has all, or none, of the first rows x cols entries.
  __forceinline__ bool covers(int rows, int cols) const {
    return has(rows - 1, 0) && has(0, cols - 1);
  }
  __forceinline__ bool misses(int rows, int cols) const {
    return !has(rows - 1, 0) && !has(0, cols - 1);
  }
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
  __forceinline__ bool evenly_spaced(int) const { return true; }
  __forceinline__ long long spacing() const { return 0; }
  __forceinline__ T* first_matrix() const { return data; }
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
  __forceinline__ Window<const T> as_const() const {
    return {data, row_stride, col_stride, rows, cols, packed};
  }
  // Spares a kernel that is compiled for one layout the code of the other's copies.
  __forceinline__ Window known_to_be(bool row_major) const {
    __builtin_assume(column_major() != row_major);
    return {data, row_stride, col_stride,
            rows, cols,       packed & (row_major ? kAlongRows : kAlongColumns)};
  }
  __forceinline__ Window transposed_if(bool swap) const {
    if (!swap) return *this;
    return {data, col_stride, row_stride, cols, rows, (packed >> 1) | (packed & 1) << 1};
  }
};

template <class T> struct Stack;

// One operand of a kernel: `count` matrices of rows x cols. A View in Python arrives as one of
// these (BATCH in cholsolve/runtime/view.py), and None as all zeros.
template <class T> struct Batch {
  static constexpr int kAxes = 4;
  T* data;
  // Signed, in elements. Batch axes run from the fastest to the slowest, which needs no extent.
  long long row_stride, col_stride, strides[kAxes];
  int rows, cols, packed, conj;
  unsigned count, extents[kAxes - 1];

  __forceinline__ Window<T> operator[](unsigned matrix) const { return window(offset(matrix)); }
  __forceinline__ Window<T> window(long long offset) const {
    return {data + offset, row_stride, col_stride, rows, cols, packed};
  }
  __forceinline__ Stack<T> stack(unsigned first, unsigned limit) const {
    return {window(0), *this, first, limit};
  }

  __forceinline__ long long offset(unsigned matrix) const {
    if (extents[0] == count) return matrix * strides[0];
    long long sum = 0;
#pragma unroll
    for (int axis = 0; axis < kAxes - 1; ++axis) {
      sum += matrix % extents[axis] * strides[axis];
      matrix /= extents[axis];
    }
    return sum + matrix * strides[kAxes - 1];
  }
};

// Consecutive matrices of a batch: at most `limit`, from `first` on.
template <class T> struct Stack : Window<T> {
  static constexpr bool kSingle = false;
  const Batch<T>& batch;
  unsigned first, limit;

  __forceinline__ int count() const { return min(limit, batch.count - first); }
  // Whether there are that many matrices, spacing() apart from first_matrix() on.
  __forceinline__ bool evenly_spaced(int matrices) const {
    return matrices == 1 || (count() == matrices && batch.extents[0] == batch.count);
  }
  // Whether all entries follow one another, row after row.
  __forceinline__ bool dense() const {
    const int rows = this->rows, cols = this->cols;
    return (cols == 1 || this->col_stride == 1) && (rows == 1 || this->row_stride == cols) &&
           (count() == 1 || (batch.extents[0] == batch.count && spacing() == rows * cols));
  }
  __forceinline__ long long spacing() const { return batch.strides[0]; }
  __forceinline__ T* first_matrix() const { return address(0, 0, 0); }
  __forceinline__ T* address(int matrix, int row, int col) const {
    return &this->at(row, col) + batch.offset(first + matrix);
  }
  __forceinline__ Window<T> operator[](int matrix) const {
    Window<T> window = *this;
    window.data = address(matrix, 0, 0);
    return window;
  }
  __forceinline__ Stack transposed_if(bool swap) const {
    return {Window<T>::transposed_if(swap), batch, first, limit};
  }
  // For a copy whose other side cannot take packs.
  __forceinline__ Stack by_element() const {
    Stack stack = *this;
    stack.packed = 0;
    return stack;
  }
};

// Tells the compiler that these extents are equal, so that it works out what follows from them
// once.
template <class... Ints> __forceinline__ int same(int extent, Ints&... others) {
  return ((others = extent), ...);
}
