// Where a kernel reports how each matrix fared.
#pragma once
#include "core/ptx.cuh"

struct Info {
  int* codes;      // One for each matrix, with 0 for success. Null if none is wanted.
  int* any_failed; // If not null, the one word that the host reads before it fetches any codes.

  __forceinline__ explicit operator bool() const { return codes; }
  __forceinline__ int operator[](size_t matrix) const {
    __builtin_assume(__isGlobal(codes));
    return codes[matrix];
  }
  __forceinline__ void report(size_t matrix, int code) const {
    __builtin_assume(__isGlobal(codes));
    codes[matrix] = code;
    if (code && any_failed) raise_flag(any_failed);
  }
};
