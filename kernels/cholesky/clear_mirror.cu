// Zeroes a rectangle of each factor's upper triangle. A thread takes a run of entries.
#include "core/grid.cuh"

template <class T> __global__ void __launch_bounds__(kBlockThreads) clear_mirror(Batch<T> a) {
  fill_in_runs(a, [](unsigned) { return [](int, int) { return T{}; }; });
}
