// C = Q B, or with `adjoint` Q^H B, one reflector after another, for up to ROWS rows. A block holds
// COLS columns in registers (qr/slab.cuh), and COLS reflectors at a time in shared memory. `b` may
// be `c`, or null for the identity.
//
// With `head`, a block takes a leaf of a taller matrix (qr/leaves.cuh), and B is the leaf's
// triangle in the stack `b`, over zeros. `h` may then be `c`, and `mask` gives the Pattern of both.
#include "qr/slab.cuh"

template <class T, int ROWS, int COLS, int LANES, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    reflect_panel(const __grid_constant__ Batch<const T> h,
                  const __grid_constant__ Batch<const T> tau, Batch<const T> b,
                  const __grid_constant__ Batch<T> c, int adjoint, int head, int mask) {
  declare_tasks<1, 1, COLS>();
  using Held = Slab<T, ROWS, COLS, LANES, WARPS>;
  struct Shared {
    typename Held::Staged staged;
    T tau[COLS];
  };
  Shared& shared = shared_memory<Shared>();
  auto& columns = shared.staged.columns;
  Lanes<32> warp;
  const unsigned across = ceil_div(c.cols, COLS);
  const Leaf leaf(blockIdx.x / across, c.rows, ROWS, head);
  const int left = blockIdx.x % across * COLS, cols = min(COLS, c.cols - left);
  const int rows = head ? head : leaf.rows;
  if (b.data) {
    shared.staged.load(b[leaf.matrix].part(leaf.place, left, rows, cols),
                       head ? leaf.stack_pattern() : Pattern{});
  } else {
#pragma unroll 1
    for (int col = threadIdx.x / 32; col < cols; col += WARPS) {
      share(warp, 0, rows, [&](int i) { columns[col][i] = from_real<T>(i == left + col); });
    }
  }
  finish_loads<Held::kThreads>();
  Held slab(shared.staged, rows, cols);

  // In an upper triangular B, reflector j leaves the columns before j alone.
  const bool triangular = head || !b.data;
  const int k = min(leaf.reflectors(h.cols), triangular ? left + cols : ROWS);
#pragma unroll 1
  for (int done = 0; done < k; done += COLS) {
    const int count = min(COLS, k - done), first = adjoint ? done : k - done - count;
    __syncthreads(); // No warp still reads B, or the reflectors before.
    shared.staged.load(leaf.of(h).part(0, first, ROWS, count), {mask, leaf.top});
    if (threadIdx.x < count) {
      const T scalar = tau[leaf.matrix].at(leaf.place + first + threadIdx.x, 0);
      shared.tau[threadIdx.x] = conj_if(scalar, adjoint);
    }
    finish_loads<Held::kThreads>();
#pragma unroll 1
    for (int j = threadIdx.x / 32; j < count; j += WARPS) {
      share(warp, 0, first + j + 1, [&](int i) { columns[j][i] = from_real<T>(i == first + j); });
      share(warp, leaf.rows, ROWS, [&](int i) { columns[j][i] = from_real<T>(0); });
    }
    __syncthreads(); // Each reflector has its 1 and its zeros.
#pragma unroll 1
    for (int turn = 0; turn < count; ++turn) {
      const int j = adjoint ? turn : count - 1 - turn;
      const T scalar = shared.tau[j];
      if (is_zero(scalar)) continue; // The identity, whatever its column of H holds.
      const int from = triangular ? max(0, first + j - left) : 0;
      slab.reflect(from, scalar, [&](auto& v) { shared.staged.read(j, v); });
    }
  }
  __syncthreads(); // No warp still reads shared memory.
  slab.write(shared.staged, 0);
  __syncthreads(); // C is in shared memory.
  shared.staged.store(leaf.of(c).part(0, left, ROWS, cols), {mask, leaf.top});
}
