// C = Q C, or with `adjoint` Q^H C, one reflector after another: a block for each COLUMNS of C,
// which stay in shared memory, and a warp for each column. ELEMENTS must hold those and a GROUP of
// reflectors, in columns of `pitch`.
#include "core/columns.cuh"
#include "core/reflector.cuh"

template <class T, int ELEMENTS, int WARPS, int COLUMNS, int GROUP>
__global__ void __launch_bounds__(32 * WARPS, 1)
    reflect_block(Batch<const T> h_batch, Batch<const T> tau_batch, Batch<T> c_batch, int pitch,
                  int adjoint) {
  declare_tasks<1, 1, COLUMNS>();
  const int m = same(h_batch.rows, c_batch.rows), k = h_batch.cols;
  constexpr int threads = 32 * WARPS;
  const Columns<T> v{shared_memory<T[ELEMENTS]>(), pitch}, slab = v.from(GROUP);
  const unsigned slabs = ceil_div(c_batch.cols, COLUMNS), matrix = blockIdx.x / slabs;
  const Window<const T> h = h_batch[matrix], tau = tau_batch[matrix];
  const Window<T> c = c_batch[matrix].part(0, blockIdx.x % slabs * COLUMNS, m, COLUMNS);
  Lanes<32> warp;
  slab.template load<threads>(c);
#pragma unroll 1
  for (int done = 0; done < k; done += GROUP) {
    const int count = min(GROUP, k - done), first = adjoint ? done : k - done - count;
    v.template load<threads>(h.part(0, first, m, count));
    finish_loads<threads>();
#pragma unroll 1
    for (int turn = 0; turn < count; ++turn) {
      const int j = adjoint ? turn : count - 1 - turn;
      const T scalar = conj_if(tau.at(first + j, 0), adjoint);
#pragma unroll 1
      for (int col = threadIdx.x / 32; col < c.cols; col += WARPS) {
        reflect(warp, slab[col], v[j], scalar, first + j, m);
      }
      __syncwarp(); // The next reflector deals the rows to other lanes.
    }
    __syncthreads(); // No warp still reads these reflectors.
  }
  slab.template store<threads>(c, Triangle::whole());
}
