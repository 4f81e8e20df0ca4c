// Where a matrix that cholesky_jitter tries again lies in its batch.
#pragma once
#include "core/grid.cuh"

struct MatrixIndex {
  long long offset; // In the input, in elements.
  long long flat;   // In the flattened batch.
};
