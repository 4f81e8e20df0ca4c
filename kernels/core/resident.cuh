// Blocks that share one matrix for a whole launch, and exchange partial results in rounds.
//
// They wait for each other in both directions, so all must be on the card at once. That takes a
// cooperative launch, whose grid is at most the plan's `resident_limit`.
#pragma once
#include "core/sync.cuh"

template <int THREADS> struct Peers {
  unsigned matrix;
  int count, own;     // The matrix's blocks, and this one's place among them.
  unsigned* progress; // The rounds that each has posted.
  unsigned rounds;

  // With `rounds_before`, a launch goes on from counters that an earlier one left at that number.
  __forceinline__ Peers(Flags* flags, int count, unsigned rounds_before = 0)
      : matrix(blockIdx.x / count), count(count), own(blockIdx.x % count),
        progress(flags->progress + matrix * count), rounds(rounds_before) {
    declare_cooperative();
  }

  // Which of two buffers this round's partial results belong in. A block can be only one round
  // ahead of a peer that still reads, so two are enough.
  __forceinline__ int buffer() const { return rounds & 1; }

  // Ends the round. The whole block may then read what every peer wrote in it.
  __forceinline__ void exchange() {
    publish(progress + own, rounds + 1);
    for (int other = threadIdx.x; other < count; other += THREADS) poll(progress + other, rounds);
    __syncthreads(); // What any thread has acquired is visible to the block.
    ++rounds;
  }
};
