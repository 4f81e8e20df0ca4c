// How TSQR cuts a tall panel of n columns. Its first `head` rows, a power of two from n up, are
// kept as they are, and the rest is cut into leaves. The stack has `head` rows for each: first the
// kept rows, and then each leaf's triangle R.
#pragma once
#include "core/view.cuh"

// The entries of a stack that can be other than zero, seen from row `top`. The rest are never read
// or written. `mask` is head - 1, or 0 for a matrix that is no stack.
struct Pattern {
  int mask, top;

  __forceinline__ bool has(int row, int col) const {
    return top + row <= mask || (top + row & mask) <= col;
  }
};

// With a `head` of 0, the whole matrix is one leaf. Otherwise the kept rows count as leaf 0.
struct Leaf {
  unsigned matrix;
  int top, rows, head, place; // `place` is its first row in the stack.

  __forceinline__ Leaf(unsigned task, int m, int height, int head) : head(head) {
    const unsigned leaves = head ? 1 + ceil_div(m - head, height) : 1;
    const int index = task % leaves;
    matrix = task / leaves, place = index * head;
    top = index ? head + (index - 1) * height : 0, rows = kept() ? head : min(height, m - top);
  }

  __forceinline__ bool kept() const { return head && !place; }
  __forceinline__ int reflectors(int n) const { return kept() ? 0 : min(rows, n); }
  template <class T> __forceinline__ Window<T> of(const Batch<T>& panel) const {
    return panel[matrix].part(top, 0, rows, panel.cols);
  }
  template <class T> __forceinline__ Window<T> in_stack(const Batch<T>& stack) const {
    return stack[matrix].part(place, 0, head, stack.cols);
  }
  __forceinline__ Pattern stack_pattern() const { return {head - 1, place}; }
};
