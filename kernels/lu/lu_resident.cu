// LU, in place, of m x n panels, by a cooperative launch with a block for each ROWS rows of each
// matrix from `first_matrix` on; lu/blocked_lu.cuh says which thread owns what. The blocks exchange
// only their best rows. The panel has `first` rows above it, which the pivots count too.
//
// No counter in `flags` is above `rounds_before`, and the launch adds fewer than 2 n rounds.
#include "core/resident.cuh"
#include "lu/blocked_lu.cuh"

template <class T, int THREADS> struct ResidentBlocks : Peers<THREADS> {
  using Offers = PivotRow<T>[2];
  static constexpr int kMostBlocks = 1024;
  Offers* offers;

  __forceinline__ ResidentBlocks(Flags* flags, int count, unsigned rounds_before, char* scratch)
      : Peers<THREADS>(flags, count, rounds_before),
        offers(workspace<Offers, Offers>(scratch, this->matrix, count)) {}

  __forceinline__ void sync() { this->exchange(); }
  __forceinline__ PivotRow<T>& offer() { return offers[this->own][this->buffer()]; }
  __forceinline__ const PivotRow<T>& choose(int& place) {
    const int buffer = this->buffer();
    this->exchange();
    Candidate<Real<T>> best;
#pragma unroll 1
    for (int block = threadIdx.x % 32; block < this->count; block += 32) {
      const Real<T> size = offers[block][buffer].size;
      // The block rides in the low bits, where it breaks no tie.
      const int key = offers[block][buffer].place * kMostBlocks + block;
      if (size > best.size || (size == best.size && key < best.row)) best = {size, key};
    }
    PivotSearch search;
    const unsigned key = best.best(search).row;
    place = key / kMostBlocks;
    return offers[key % kMostBlocks][buffer];
  }
};

template <class T, int ROWS, int LANE_ROWS, int WARPS = ROWS / (32 * LANE_ROWS)>
__global__ void __launch_bounds__(32 * WARPS, 1)
    lu_resident(Batch<T> lu, Batch<int> pivots, char* scratch, Flags* flags, int first,
                int first_matrix, int rounds_before) {
  ResidentBlocks<T, 32 * WARPS> team(flags, ceil_div(lu.rows, ROWS), rounds_before, scratch);
  const unsigned matrix = first_matrix + team.matrix;
  shared_memory<BlockedLU<T, ROWS, WARPS>>().factor(team, lu[matrix], pivots[matrix], first);
}
