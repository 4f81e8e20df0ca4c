// LU, in place, of m x n panels, by a cooperative launch with a block for each `slab` rows of each
// matrix from `first_matrix` on; lu/blocked_lu.cuh says which thread owns what. The blocks exchange
// only their best rows, by mail. The panel has `first` rows above it, which the pivots count too.
//
// No round in `mail` or `flags` is above `rounds_before`, and the launch adds at most 2 n.
#include "core/resident.cuh"
#include "lu/blocked_lu.cuh"

// Every block's best row, for one column.
template <class T> struct Offers {
  static constexpr int kValues = kPanel + 3 * kMailRun; // At most, for each block.
  Mail<T> entries;
  Mail<Real<T>> sizes;
  Mail<int> places, sources;

  __forceinline__ Offers(Mail<T> mail, int blocks)
      : entries(mail), sizes(entries.template after<Real<T>>(blocks * kPanel)),
        places(sizes.template after<int>(in_whole_runs(blocks))),
        sources(places.after(in_whole_runs(blocks))) {}

  // By a warp, as are the rows that it reads.
  __forceinline__ void post(int block, const PivotRow<T>& row) const {
    const int lane = threadIdx.x % 32;
    entries.after(block * kPanel).post(lane, row.entries[lane]);
    if (lane) return;
    sizes.post(block, row.size), places.post(block, row.place), sources.post(block, row.source);
  }
  __forceinline__ Letter<T> row(int block, bool wanted = true) const {
    return entries.after(block * kPanel).letter(threadIdx.x % 32, wanted);
  }
};

template <class T, int WARPS> struct ResidentBlocks : Peers<32 * WARPS> {
  static constexpr int kMostBlocks = 1024;
  struct Shared {
    PivotRow<T> offer, winner;
  };
  Shared& shared;
  MailWord* mail;
  int slab;

  __forceinline__ void sync() { this->exchange(); }
  __forceinline__ PivotRow<T>& offer() { return shared.offer; }
  __forceinline__ const PivotRow<T>& choose(int& place) {
    const int warp = warp_index<WARPS>(), blocks = this->count;
    const Offers<T> offers(this->template next_mail<T>(mail, blocks * Offers<T>::kValues), blocks);
    __syncthreads(); // The block's offer is in shared memory.
    if (warp == WARPS - 1) offers.post(this->own, shared.offer);
    if (warp < blocks) fetch_winner(offers, warp);
    __syncthreads(); // So is the best of all.
    place = shared.winner.place;
    return shared.winner;
  }

private:
  // Each warp finds the winner, and reads two blocks' rows before it knows. So only a winner past
  // the first 2 WARPS blocks costs a second trip to L2.
  __forceinline__ void fetch_winner(const Offers<T>& offers, int warp) {
    const int lane = threadIdx.x % 32, blocks = this->count;
    Letter<T> first = offers.row(warp), second = offers.row(warp + WARPS, warp + WARPS < blocks);
    Candidate<Real<T>> best;
    int best_source = 0;
#pragma unroll 1
    for (int before = 0; before < blocks; before += 32) {
      const int block = before + lane;
      auto size = offers.sizes.letter(block, block < blocks);
      auto place = offers.places.letter(block, block < blocks);
      auto source = offers.sources.letter(block, block < blocks);
      receive(size, place, source, first, second);
      // The block rides in the low bits, where it breaks no tie.
      const int key = place.value() * kMostBlocks + block;
      const bool better = size.value() > best.size || (size.value() == best.size && key < best.row);
      if (block < blocks && better) best = {size.value(), key}, best_source = source.value();
    }

    PivotSearch search;
    const unsigned key = best.best(search).row, winner = key % kMostBlocks;
    if (winner % WARPS != warp) return;
    if (winner >= 2 * WARPS) receive(second = offers.row(winner));
    shared.winner.entries[lane] = winner < WARPS ? first.value() : second.value();
    if (lane != winner % 32) return;
    shared.winner.place = key / kMostBlocks, shared.winner.source = best_source;
  }
};

template <class T, int ROWS, int LANE_ROWS, int WARPS = ROWS / (32 * LANE_ROWS)>
__global__ void __launch_bounds__(32 * WARPS, 1)
    lu_resident(Batch<T> lu, Batch<int> pivots, MailWord* mail, Flags* flags, int first,
                int first_matrix, int rounds_before, int slab) {
  using Team = ResidentBlocks<T, WARPS>;
  struct Shared {
    BlockedLU<T, ROWS, WARPS> lu;
    typename Team::Shared team;
  };
  Shared& shared = shared_memory<Shared>();
  Team team{{flags, ceil_div(lu.rows, slab), unsigned(rounds_before)}, shared.team, mail, slab};
  const unsigned matrix = first_matrix + team.matrix;
  shared.lu.factor(team, lu[matrix], pivots[matrix], first);
}
