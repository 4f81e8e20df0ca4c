// C = Q C, or with `adjoint` Q^H C, one reflector after another: a block for each 16 columns of C,
// which stay in shared memory, and a warp for each column. Shape::kRows is the room in elements,
// for those columns and 8 reflectors at a time.
#include "core/columns.cuh"
#include "core/reflector.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    reflect_block(const T* h_data, Layout h_layout, const T* tau_data, Layout tau_layout, T* c_data,
                  Layout c_layout, Batch batch, int m, int k, int columns, int adjoint) {
  constexpr int threads = Shape::kThreads;
  const Columns<T> v{shared_memory<T[Shape::kRows]>(), m | 1}, slab = v.from(8);
  const unsigned slabs = ceil_div(columns, 16), matrix = blockIdx.x / slabs;
  const Window<const T> h = matrix_of(h_data, h_layout, batch, matrix, m, k);
  const Window<const T> tau = matrix_of(tau_data, tau_layout, batch, matrix, k, 1);
  const Window<T> c = matrix_of(c_data, c_layout, batch, matrix, m, columns)
                          .part(0, blockIdx.x % slabs * 16, m, 16);
  Lanes<32> warp;
  slab.template load<threads>(c);
#pragma unroll 1
  for (int done = 0; done < k; done += 8) {
    const int count = min(8, k - done), first = adjoint ? done : k - done - count;
    v.template load<threads>(h.part(0, first, m, count));
    finish_loads<threads>();
#pragma unroll 1
    for (int turn = 0; turn < count; ++turn) {
      const int j = adjoint ? turn : count - 1 - turn;
      const T scalar = conj_if(tau.at(first + j, 0), adjoint);
#pragma unroll 1
      for (int col = threadIdx.x / 32; col < c.cols; col += Shape::kWarps) {
        reflect(warp, slab[col], v[j], scalar, first + j, m);
      }
      __syncwarp(); // The next reflector deals the rows to other lanes.
    }
    __syncthreads(); // No warp still reads these reflectors.
  }
  slab.template store<threads>(c, Triangle::whole());
}
