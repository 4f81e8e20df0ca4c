// A block for each merge (eigh/merge.cuh), whose crews must fit its N threads.
#include "eigh/merge.cuh"

template <int N> struct AllStages {
  Block<N>& block;

  static __forceinline__ bool runs(Stage) { return true; }
  static __forceinline__ void next() { __syncthreads(); }
  template <class R>
  __forceinline__ R largest(Merge<R, N>&, const R*, int, R own, R coupling, bool) const {
    return block.largest(fmax(magnitude(own), coupling));
  }
};

template <class R, int N>
__global__ void __launch_bounds__(N, 1)
    merge_block(const R* bands, const R* z, R* values, R* u, const R* scales, R* results, Info info,
                int n, int rows, int half, int pitch, int crew_shift) {
  struct Shared {
    Merge<R, N> merge;
    Block<N> block;
  };
  Shared& shared = shared_memory<Shared>();
  const auto merge_with = [&](Crew crew) {
    merge(shared.merge, AllStages<N>{shared.block}, blockIdx.x, crew, 0, bands, z, values, u,
          scales, results, info, n, rows, half, pitch);
  };
  // Lanes that work alone have a copy of the code, with constant strides and no shuffles.
  crew_shift ? merge_with({crew_shift}) : merge_with({0});
}
