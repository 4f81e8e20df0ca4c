// A few right-hand sides in shared memory. Their padding rules out packs.
#pragma once
#include "core/tile.cuh"

// Up to COUNT matrices of ROWS x COLS, one after another.
template <class T, int COUNT, int ROWS, int COLS> struct RightHandSides {
  T data[COUNT * ROWS * COLS + larger(32, ceil_div(COUNT * ROWS * COLS, kStrip<T>))];

  // Neighbouring lanes will read neighbouring rows, or with BY_MATRIX neighbouring matrices. An
  // element of padding goes wherever they would come back to the first bank.
  template <bool BY_MATRIX = false> __forceinline__ auto rows(int n, int columns) {
    const int apart = BY_MATRIX ? n * columns : columns, common = min(apart & -apart, kStrip<T>);
    return [=](int matrix, int row) {
      const unsigned line = matrix * n + row;
      return data + line * columns + (BY_MATRIX ? unsigned(matrix) : line) * common / kStrip<T>;
    };
  }

  // A warp's groups of LANES lanes take a matrix each, and read neighbouring columns. Rows are then
  // `columns` apart, and each matrix starts LANES elements further round the banks.
  template <int LANES> __forceinline__ auto dense_rows(int n, int columns) {
    static_assert(ROWS * COLS % kStrip<T> == 0, "or the padded matrices outgrow `data`");
    const int pitch = n * columns + ((LANES - n * columns) & (kStrip<T> - 1));
    return [=](int matrix, int row) { return data + matrix * pitch + row * columns; };
  }
};
