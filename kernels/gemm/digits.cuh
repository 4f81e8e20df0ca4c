// Double-precision operands as signed bytes, which INT8 tensor cores multiply exactly.
//
// A line is a row of A or a column of B, and in a complex matrix the real or the imaginary parts of
// one. Each entry of a line is 2^exponent (d0 / 2^7 + d1 / 2^15 + ... + d7 / 2^63), to within half
// of the last digit. cholsolve/launches/int8.py allots the digits the room of their entries.
#pragma once
#include "core/scalar.cuh"

constexpr int kDigits = 8, kTileLines = 64, kStepDepth = 32;

template <class T> constexpr int kLinesPerRow = kIsComplex<T> ? 2 : 1;

// Eight rows' real parts come before their imaginary ones, so that a lane multiplies both.
template <class T> __forceinline__ int line_of(int row, int part) {
  return kIsComplex<T> ? row / 8 * 16 + 8 * part + row % 8 : row;
}

// What a tile's lines give to one turn of the product. Its steps follow each other in memory.
struct Step {
  using Bytes = Pack<unsigned>; // One digit of 16 neighbours in a line.
  Bytes at[kDigits][kStepDepth / 16][kTileLines];
};

// What is known of a line, in one word.
struct LineScale {
  // Of a line that has Inf or NaN, or only subnormals. No other exponent brings it into range.
  static constexpr int kUnscalable = 4096;
  int bits;

  static __forceinline__ LineScale of(int exponent, int nonzeros, bool has_positive) {
    return {exponent * 0x10000 + 2 * nonzeros + has_positive};
  }
  __forceinline__ int exponent() const { return bits >> 16; }
  __forceinline__ int nonzeros() const { return (bits & 0xffff) >> 1; }
  __forceinline__ bool has_positive() const { return bits & 1; }
};
