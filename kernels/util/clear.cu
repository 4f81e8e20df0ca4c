// Zeroes the flags of a launch (core/sync.cuh), a thread for each of `count` progress counters.
#include "core/grid.cuh"
#include "core/sync.cuh"

__global__ void __launch_bounds__(kBlockThreads) clear(char* scratch, int count) {
  Flags* const flags = workspace<Flags, unsigned>(scratch, 0, count);
  const unsigned counter = task_of_thread();
  if (counter == 0) flags->tickets = 0;
  if (counter < count) flags->progress[counter] = 0;
}
