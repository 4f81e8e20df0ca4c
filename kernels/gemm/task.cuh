// How the blocks of a tiled product share the work.
#pragma once
#include "core/scalar.cuh"

// What a block works on: a tile of one matrix of D, and the columns of K from `begin` up to `end`.
template <class Shape> struct Task {
  unsigned result, operands; // Their places in the batches.
  int top, left, begin, end;

  __forceinline__ Task(unsigned block, int m, int n, int k, unsigned splits) : begin(0), end(k) {
    // Blocks go down bands of 8 rows of tiles, so that those in flight share their operands in L2.
    const unsigned down = ceil_div(m, Shape::kRows), across = ceil_div(n, Shape::kCols);
    const unsigned place = block % (down * across), band = place / (8 * across) * 8;
    const unsigned band_rows = min(8u, down - band), turn = place - band * across;
    top = (band + turn % band_rows) * Shape::kRows, left = turn / band_rows * Shape::kCols;
    result = operands = block / (down * across);
    if (splits == 1) return;
    // Parts are as equal as whole pieces allow, which keeps their loads aligned.
    constexpr int piece = 64;
    const unsigned pieces = ceil_div(k, piece), part = result % splits;
    const auto start = [&](unsigned at) {
      return int(at * (pieces / splits) + min(at, pieces % splits)) * piece;
    };
    operands = result / splits, begin = start(part), end = min(k, start(part + 1));
  }
};
