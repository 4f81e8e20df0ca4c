// One stage of merges (eigh/merge.cuh) of order at most N, with `blocks` blocks for each. Their
// state is in global memory, and the end of a launch takes the place of a barrier.
#include "eigh/merge.cuh"

template <int THREADS> struct OneStage {
  int stage;

  __forceinline__ bool runs(Stage which) const { return stage == which; }
  static __forceinline__ void next() {}
  // It is kept, since the last stage replaces the values.
  template <class R, int N>
  __forceinline__ R largest(Merge<R, N>& m, const R* values, int size, R, R coupling,
                            bool keeps) const {
    if (!runs(kList)) return m.largest;
    auto& block = shared_memory<Block<THREADS>>();
    const R found =
        fmax(coupling, largest_of(block, 0, size, [&](int i) { return magnitude(values[i]); }));
    if (keeps) m.largest = found;
    return found;
  }
};

template <class R, int N, int THREADS>
__global__ void __launch_bounds__(THREADS, 1)
    merge_stages(const R* bands, const R* z, R* values, R* u, const R* scales, R* results,
                 Info info, int n, int rows, int half, int pitch, int crew_shift, char* states,
                 int blocks, int stage) {
  using State = Merge<R, N>;
  const unsigned task = blockIdx.x / blocks;
  const auto merge_with = [&](Crew crew) {
    const int first_crew = blockIdx.x % blocks * THREADS >> crew.shift;
    merge(*workspace<State, State>(states, task, 0), OneStage<THREADS>{stage}, task, crew,
          first_crew, bands, z, values, u, scales, results, info, n, rows, half, pitch);
  };
  crew_shift ? merge_with({crew_shift}) : merge_with({0});
}
