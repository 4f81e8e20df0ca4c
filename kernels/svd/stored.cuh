// Which entries of an operand are read (Stored in cholsolve/launches/svd.py).
#pragma once
#include "core/view.cuh"

enum Stored : int { kGeneral, kHermitianLower, kUpperTriangle };

template <class T> __forceinline__ T stored_entry(Window<const T> a, int stored, int row, int col) {
  if (stored == kUpperTriangle && row > col) return from_real<T>(0);
  if (stored != kHermitianLower || row > col) return a.at(row, col);
  return row == col ? from_real<T>(real(a.at(row, col))) : conj(a.at(col, row));
}
