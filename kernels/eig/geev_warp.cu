// Eigenvalues and right eigenvectors of matrices of order n <= N, a warp for each (eig/geev.cuh).
// RESIDENT says how many of H and Z are in shared memory.
#include "eig/geev.cuh"

template <class T, int N, int WARPS, int RESIDENT>
__global__ void __launch_bounds__(32 * WARPS, 1)
    geev_warp(Batch<const T> a, Batch<T> scratch, Complex<Real<T>>* values,
              Complex<Real<T>>* vectors, Info info, int budget) {
  same(a.rows, a.cols);
  using Space = EigenSpace<T, N, RESIDENT>;
  Space& space = shared_memory<Space[WARPS]>()[threadIdx.x / 32];
  Lanes<32> team;
  const unsigned matrix = first_of_warp<WARPS, 1>();
  if (matrix >= a.count) return;
  solve_eigenproblem(team, space, a[matrix], scratch[matrix].data, values, vectors, info, matrix,
                     budget);
}
