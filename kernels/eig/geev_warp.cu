// Eigenvalues and right eigenvectors of matrices of order n <= N, a warp for each (eig/geev.cuh).
// Shape::kCols says how many of H and Z fit shared memory.
#include "eig/geev.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    geev_warp(const T* a_data, Layout a_layout, T* scratch, Complex<Real<T>>* values,
              Complex<Real<T>>* vectors, int* info, Batch batch, int n, int budget) {
  using Space = EigenSpace<T, Shape::kRows, Shape::kCols>;
  static_assert(Shape::kRows == 32, "the grid counts N lanes for each matrix");
  Space& space = shared_memory<Space[Shape::kWarps]>()[threadIdx.x / 32];
  Lanes<32> team;
  const unsigned matrix = blockIdx.x * Shape::kWarps + threadIdx.x / 32;
  if (matrix >= batch.count) return;
  solve_eigenproblem(team, space, matrix_of(a_data, a_layout, batch, matrix, n, n), scratch, values,
                     vectors, info, matrix, budget);
}
