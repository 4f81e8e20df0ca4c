// How many blocks the card's shared memory holds. The compiler defines these sizes, from
// cholsolve/runtime/architectures.py, for the kernels that include this file.
#pragma once
#include "core/scalar.cuh"

constexpr int kSharedLimit = SHARED_OF_MULTIPROCESSOR - SHARED_RESERVE; // Of one block.

// For launch bounds: WANTED blocks to a multiprocessor, or as many as have room for a Shared.
// Asking for more would cap the registers for nothing.
template <class Shared, int WANTED>
constexpr int kBlocksWithRoom = larger(
    1, smaller(WANTED, SHARED_OF_MULTIPROCESSOR /
                           (ceil_div(sizeof(Shared) + SHARED_RESERVE, SHARED_UNIT) * SHARED_UNIT)));
