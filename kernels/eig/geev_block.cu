// Eigenvalues and right eigenvectors of matrices of order n <= N, a block for each (eig/geev.cuh).
// RESIDENT says how many of H and Z are in shared memory.
#include "eig/geev.cuh"

template <class T, int N, int WARPS, int RESIDENT>
__global__ void __launch_bounds__(32 * WARPS, 1)
    geev_block(Batch<const T> a, Batch<T> scratch, Complex<Real<T>>* values,
               Complex<Real<T>>* vectors, Info info, int budget) {
  same(a.rows, a.cols);
  using Space = EigenSpace<T, N, RESIDENT>;
  struct Shared {
    Space space;
    Block<32 * WARPS> team;
  };
  auto& [space, team] = shared_memory<Shared>();
  const unsigned matrix = blockIdx.x;
  solve_eigenproblem(team, space, a[matrix], scratch[matrix].data, values, vectors, info, matrix,
                     budget);
}
