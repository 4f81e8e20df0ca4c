// A panel's row swaps, made in another column by one thread.
#pragma once
#include "core/ptx.cuh"
#include "core/view.cuh"

// The columns that are eliminated together: one for each lane.
constexpr int kPanel = 32;

// One column of a matrix with contiguous rows, from some row down.
template <class T> struct Column {
  char* top;
  int pitch; // In bytes, so that an address takes one instruction.

  __forceinline__ Column(const Window<T>& a, int row, int col)
      : top(reinterpret_cast<char*>(a.data + row * a.row_stride + col)),
        pitch(a.row_stride * sizeof(T)) {
    pin(pitch); // Or the offsets of 32 rows would hold registers for the whole kernel.
  }
  __forceinline__ T& operator[](unsigned row) const {
    return *reinterpret_cast<T*>(top + 1ull * row * unsigned(pitch));
  }
};

// Made one after another, each swap would wait for memory. This is their net effect, with rows
// counted from the panel's top. Any row that moves starts or ends among the first kPanel.
struct alignas(16) RowMoves {
  int sources[kPanel]; // Where each of those rows comes from,
  int places[kPanel];  // and where it goes.

  static constexpr int kGroup = 8;

  // The new first rows are written kGroup at a time. With `changing`, change(top, x) comes before
  // each group, and may alter the rows from `top` on, which are in x.
  template <class T, class Change>
  __forceinline__ void apply(const Column<T>& column, bool changing, Change change) const {
    constexpr int group = smaller(kPanel, 4 * kPack<T>);
    T x[kPanel];
#pragma unroll
    for (int i = 0; i < kPanel; ++i) x[i] = changing || sources[i] != i ? column[sources[i]] : T{};
#pragma unroll 1
    for (int top = 0; top < kPanel; top += group) {
      T displaced[group];
#pragma unroll
      for (int i = 0; i < group; ++i) {
        displaced[i] = places[top + i] >= kPanel ? column[top + i] : T{};
      }
#pragma unroll
      for (int i = 0; i < group; ++i) {
        if (places[top + i] >= kPanel) column[places[top + i]] = displaced[i];
      }
    }
#pragma unroll 1
    for (int top = 0; top < kPanel; top += kGroup) {
      if (changing) change(top, x);
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        if (changing || sources[top + i] != top + i) column[top + i] = x[i];
      }
#pragma unroll
      for (int i = kGroup; i < kPanel; ++i) x[i - kGroup] = x[i];
    }
  }
};
