// Order between the blocks of a launch: the only place that releases or acquires.
//
// A block's task is named by its ticket, not its index, and waits only on lower tickets. Those
// have all started, so the launch cannot deadlock, whatever the order or residency of blocks.
#pragma once
#include "core/ptx.cuh"

// The scratch of one launch, zeroed beforehand. A chain is a run of tasks that finish in order,
// and its counter says how many have.
struct Board {
  unsigned tickets;
  unsigned finished[1]; // One for each chain.
};

// Without a board no task waits, and the block's index will do. `mailbox` is in shared memory.
__forceinline__ unsigned take_ticket(Board* board, unsigned& mailbox) {
  if (!board) return blockIdx.x;
  if (threadIdx.x == 0) mailbox = atomicAdd(&board->tickets, 1);
  __syncthreads(); // The ticket has been posted.
  return mailbox;
}

// Spins until the chain has finished more than `known` tasks, and returns how many it has.
__forceinline__ unsigned poll(const unsigned* chain, unsigned known) {
  // The trap keeps a bug from hanging the card. CHOLSOLVE_TRAP_SECONDS sets the limit; 0 is none.
  constexpr long long patience = TRAP_SECONDS * 1'000'000'000ll;
  unsigned finished = load_acquire(chain);
  if (finished > known) return finished;
  const unsigned long long start = nanoseconds();
  while ((finished = load_acquire(chain)) <= known) {
    __nanosleep(32);
    if (patience && static_cast<long long>(nanoseconds() - start) > patience) __trap();
  }
  return finished;
}

// The whole block waits until both chains have finished more than `known` tasks, and learns how
// many both have. A barrier must come between two calls that share a mailbox.
__forceinline__ unsigned wait_for(const unsigned* chain, const unsigned* other, unsigned known,
                                  unsigned& mailbox) {
  if (threadIdx.x == 0) {
    const unsigned finished = poll(chain, known);
    mailbox = other == chain ? finished : min(finished, poll(other, known));
  }
  __syncthreads(); // What thread 0 has acquired is now visible to the block.
  return mailbox;
}

// Declares the block's task the chain's `finished`-th, once all its threads have written.
__forceinline__ void publish(unsigned* chain, unsigned finished) {
  __syncthreads(); // Every thread's writes come before the release.
  if (threadIdx.x == 0) store_release(chain, finished);
}
