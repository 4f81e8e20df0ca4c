// Each block passes its number to the block before it by mail, `turns` times. It hears from every
// block, as the protocol asks. `plain` is for faults to be planted with.
#include "core/resident.cuh"

template <class T>
__global__ void __launch_bounds__(64)
    pass_mail(T* result, int* plain, MailWord* mail, int blocks, int turns, int rounds_before) {
  Residents peers(blocks, rounds_before);
  T(&heard)[64] = shared_memory<T[64]>();
  T held = peers.own + T(0.1);
  for (int turn = 0; turn < turns; ++turn) {
    const Mail<T> posted = peers.next_mail<T>(mail, in_whole_runs(blocks));
    if (threadIdx.x == 63) posted.post(peers.own, held);
    Letter<T> letter = posted.letter(threadIdx.x, threadIdx.x < blocks);
    receive(letter);
    heard[threadIdx.x] = letter.value();
    __syncthreads(); // The round has been read.
    held = heard[(peers.own + 1) % blocks];
    __syncthreads(); // `heard` is free.
  }
  if (threadIdx.x == 0) result[peers.own] = held;
}
