// Order between the blocks of a launch: the only place that releases or acquires.
//
// A block's task is named by its ticket, not its index, and waits only on lower tickets. Those
// have all started, so the launch cannot deadlock, whatever the order or residency of blocks.
#pragma once
#include "core/ptx.cuh"

// The flags of one launch, zeroed beforehand. Each progress counter belongs to a run of tasks that
// finish in order, and says how many have.
struct Flags {
  unsigned tickets;
  unsigned progress[1]; // As many as the launch needs.
};

// One thread takes its block's ticket.
__forceinline__ unsigned draw_ticket(Flags* flags) { return atomicAdd(&flags->tickets, 1); }

// The whole block learns it, through `broadcast` in shared memory. Without flags no task waits, and
// the block's index will do.
__forceinline__ unsigned take_ticket(Flags* flags, unsigned& broadcast) {
  if (!flags) return blockIdx.x;
  if (threadIdx.x == 0) broadcast = draw_ticket(flags);
  __syncthreads(); // The ticket has been posted.
  return broadcast;
}

// Comes between two tries of a wait that began at `start`.
__forceinline__ void pause(unsigned long long start) {
  // The trap keeps a bug from hanging the card. CHOLSOLVE_TRAP_SECONDS sets the limit; 0 is none.
  constexpr long long patience = TRAP_SECONDS * 1'000'000'000ll;
  __nanosleep(32);
  if (patience && static_cast<long long>(nanoseconds() - start) > patience) __trap();
}

// Spins until the counter is above `known`, and returns it.
__forceinline__ unsigned poll(const unsigned* counter, unsigned known) {
  unsigned finished = load_acquire(counter);
  if (finished > known) return finished;
  const unsigned long long start = nanoseconds();
  while ((finished = load_acquire(counter)) <= known) pause(start);
  return finished;
}

// The whole block waits until both counters are above `known`, and learns the lower. A barrier must
// come between two calls that share `broadcast`.
__forceinline__ unsigned wait_for(const unsigned* counter, const unsigned* other, unsigned known,
                                  unsigned& broadcast) {
  if (threadIdx.x == 0) {
    const unsigned finished = poll(counter, known);
    broadcast = other == counter ? finished : min(finished, poll(other, known));
  }
  __syncthreads(); // What thread 0 has acquired is now visible to the block.
  return broadcast;
}

// The same for one counter, whose value is of no further use.
__forceinline__ void wait_for(const unsigned* counter, unsigned known) {
  if (threadIdx.x == 0) poll(counter, known);
  __syncthreads(); // The block may read what thread 0 has acquired.
}

// One thread sets the counter, for what the block wrote before its last barrier.
__forceinline__ void release(unsigned* counter, unsigned finished) {
  store_release(counter, finished);
}

// Sets the counter to `finished`, once all the block's threads have written.
__forceinline__ void publish(unsigned* counter, unsigned finished) {
  __syncthreads(); // Every thread's writes come before the release.
  if (threadIdx.x == 0) release(counter, finished);
}
