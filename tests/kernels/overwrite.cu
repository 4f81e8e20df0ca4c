// Every thread of the first of two blocks copies the same 16 bytes by cp.async. Thread `writer` of
// the grid overwrites some of them. All copies but thread 5's are waited for in good time.
#include "core/resident.cuh"

enum Wait { before_meeting, after_meeting, after_write, never, of_zero_fill };
enum Write { word, byte, flag, atomic };

__global__ void __launch_bounds__(64)
    overwrite(uint4* source, uint4* copied, Flags* flags, int writer, int write, int wait) {
  uint4& target = shared_memory<uint4[64]>()[threadIdx.x];
  Peers<64> peers(flags, 2);
  const int thread = 64 * blockIdx.x + threadIdx.x;
  const auto meet_writer = [&] {
    if (writer < 32) return __syncwarp();
    if (writer < 64) return __syncthreads();
    peers.exchange();
  };

  if (thread < 64) copy_async(&target, source, thread != 5 || wait != of_zero_fill);
  commit_copies();
  wait_copies<1>(); // Does not cover the newest group.
  if (thread != 5 || wait == before_meeting) wait_copies<0>();
  __syncthreads();
  meet_writer();
  if (wait == after_meeting) wait_copies<0>();
  if (thread == writer) {
    if (write == word) source->w = 0;
    if (write == byte) reinterpret_cast<char*>(source)[13] = 0;
    if (write == flag) store_release(&source->w, 0);
    if (write == atomic) atomicAdd(&source->w, 1);
  }
  if (wait == never) return;
  meet_writer();
  wait_copies<0>();
  if (thread < 64) copied[thread] = target;
}
