// Each block passes its number to the block before it, `turns` times.
#include "core/resident.cuh"

__global__ void __launch_bounds__(32)
    pass_around(int* result, int* buffers, Flags* flags, int blocks, int turns) {
  Peers<32> peers(flags, blocks);
  int held = peers.own;
  for (int turn = 0; turn < turns; ++turn) {
    int* posted = buffers + peers.buffer() * blocks;
    if (threadIdx.x == 0) posted[peers.own] = held;
    peers.exchange();
    held = posted[(peers.own + 1) % blocks];
  }
  if (threadIdx.x == 0) result[peers.own] = held;
}
