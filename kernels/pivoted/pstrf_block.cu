// A = F F^H with diagonal pivoting, left-looking, for any order. A matrix has one block, or with
// RESIDENT `peer_count` blocks, which each take a slab of rows and agree on every pivot. Eight
// lanes share the sum of one row. F is read back from global memory.
#include "core/info.cuh"
#include "core/resident.cuh"
#include "pivoted/pivots.cuh"

constexpr int kRowLanes = 8;

struct Alone {
  unsigned matrix = blockIdx.x;
  int count = 1, own = 0;
};

// With no least number of blocks for an SM, the assembler spills on sm_80 to fit one more.
template <class T, bool RESIDENT>
__global__ void __launch_bounds__(kBlockThreads, 2)
    pstrf_block(Batch<const T> a_batch, Batch<T> f_batch, int* piv, int* ranks, Info info,
                double tol, char* space, Flags* flags, int peer_count) {
  using R = Real<T>;
  using Row = Candidate<R>;
  auto& block = shared_memory<Block<kBlockThreads>>();
  auto peers = [&] {
    if constexpr (RESIDENT) {
      return Peers<kBlockThreads>(flags, peer_count);
    } else {
      return Alone();
    }
  }();
  const int n = a_batch.rows, most = f_batch.cols, slab = ceil_div(n, peers.count);
  const int begin = min(n, peers.own * slab), end = min(n, begin + slab);
  const int lane = threadIdx.x % kRowLanes, group = threadIdx.x / kRowLanes;
  constexpr int groups = kBlockThreads / kRowLanes;
  const Window<const T> a = a_batch[peers.matrix];
  const Window<T> f = f_batch[peers.matrix];
  // The state of each row, which only its first lane uses, and then two buffers of candidates. A
  // state's size is the row's sum of squares.
  Row* const rows = workspace<Row, Row>(space, peers.matrix, n + 2 * peers.count);

  // Also a barrier for all the matrix's blocks: after it they can read every finished column.
  const auto elect = [&](Row own) {
    Row best = best_of(block, own);
    if constexpr (RESIDENT) {
      Row* const posted = rows + n + peers.buffer() * peers.count;
      if (threadIdx.x == 0) posted[peers.own] = best;
      peers.exchange();
      best = Row::none();
      share(block, 0, peers.count, [&](int peer) { best = best.or_better(posted[peer]); });
      best = best_of(block, best);
    }
    return best;
  };
  const auto each_own_row = [&](auto visit) {
#pragma unroll 1
    for (int row = begin + group; lane == 0 && row < end; row += groups) visit(row);
  };
  const auto untouched = [&](int row) { return Row{real(a.at(row, row)), row, row}; };

  Row best = Row::none();
  each_own_row([&](int row) {
    rows[row] = {0, row, row};
    best = best.or_better(untouched(row).judged(-infinity<R>()));
  });
  const Limits<R> limits(elect(best).size, n, tol);
  best = Row::none();
  each_own_row([&](int row) { best = best.or_better(untouched(row).judged(limits.floor)); });

  int rank = 0;
  Row pivot;
#pragma unroll 1
  for (;; ++rank) {
    pivot = elect(best);
    if (rank == most || !limits.accepts(pivot)) break;
    const R root = sqrt(pivot.size);
    best = Row::none();
#pragma unroll 1
    for (int top = begin; top < end; top += groups) {
      const int row = top + group;
      const bool leads = lane == 0 && row < end;
      Row own = leads ? rows[row] : Row{0, -1, -1};
      const bool open = shuffle<kRowLanes>(own.place, 0) >= rank && row != pivot.row;
      const T stored = leads && open ? hermitian_entry(a, row, pivot.row) : from_real<T>(0);
      const R diagonal = leads && open ? untouched(row).size : 0;
      Lanes<kRowLanes> team;
      const T sum = sum_of<T>(team, 0, open ? rank : 0, [&](int k, T so_far) {
        return mul_add(f.at(row, k), conj(f.at(pivot.row, k)), so_far);
      });
      if (!leads) continue;
      const T entry = row == pivot.row ? from_real<T>(root) : (stored - sum) / root;
      f.at(row, rank) = entry;
      rows[row] = own = {own.size + abs_squared(entry), own.swapped(rank, pivot), row};
      own.size = diagonal - own.size;
      if (open) best = best.or_better(own.judged(limits.floor));
    }
  }

  const bool failed = pivot.failed();
#pragma unroll 1
  for (int row = begin + group; row < end; row += groups) {
#pragma unroll 1
    for (int k = (failed ? 0 : rank) + lane; k < most; k += kRowLanes) {
      f.at(row, k) = failed ? not_a_number<T>() : from_real<T>(0);
    }
  }
  each_own_row(
      [&](int row) { piv[1ull * peers.matrix * n + rows[row].place] = failed ? -1 : row; });
  if (peers.own == 0 && threadIdx.x == 0) {
    ranks[peers.matrix] = failed ? -1 : rank;
    if (info) info.report(peers.matrix, failed ? rank + 1 : 0);
  }
}
