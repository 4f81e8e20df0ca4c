// Eigenvalues and right eigenvectors of matrices of order n <= N, a block for each (eig/geev.cuh).
// Shape::kCols says how many of H and Z fit shared memory.
#include "eig/geev.cuh"

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks)
    geev_block(const T* a_data, Layout a_layout, T* scratch, Complex<Real<T>>* values,
               Complex<Real<T>>* vectors, int* info, Batch batch, int n, int budget) {
  using Space = EigenSpace<T, Shape::kRows, Shape::kCols>;
  struct Shared {
    Space space;
    Block<Shape::kThreads> team;
  };
  auto& [space, team] = shared_memory<Shared>();
  const unsigned matrix = blockIdx.x;
  solve_eigenproblem(team, space, matrix_of(a_data, a_layout, batch, matrix, n, n), scratch, values,
                     vectors, info, matrix, budget);
}
