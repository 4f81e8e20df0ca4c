// The matrices of a batch that cholesky_jitter tries again.
#pragma once
#include "core/view.cuh"

struct Pick {
  long long offset; // Of the matrix in the input, in elements.
  long long index;  // In the flattened batch.

  template <class T> __forceinline__ Window<T> in(T* data, const Layout& layout, int n) const {
    return {data + offset, layout.row, layout.col, n, n, 0};
  }
};
