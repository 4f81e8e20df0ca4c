// The E for which V + V E is orthonormal, and A times it has orthogonal columns, to first order
// (Ogita and Aishima). It reads the lower triangles of (I - V^H V) / 2 and of (A V)^H A V. A thread
// for each run of entries down a column.
//
// Vectors whose values are too close are not turned: the squares of the angles must not show in E.
#include "core/grid.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    correct_vectors(Batch<T> e, Batch<const T> half_batch, Batch<const T> gram_batch,
                    Real<T> widest_angle) {
  fill_in_runs(e, [&](unsigned matrix) {
    const Window<const T> half = half_batch[matrix], gram = gram_batch[matrix];
    return [=](int row, int col) {
      const int i = max(row, col), j = min(row, col);
      const Real<T> own = real(gram.at(i, i)), other = real(gram.at(j, j)), gap = other - own;
      const T stretch = half.at(i, j), coupling = gram.at(i, j) + stretch * (own + other);
      const T angle = magnitude(coupling) < widest_angle * fabs(gap) ? coupling / gap : T{};
      return row >= col ? stretch + angle : conj(stretch - angle);
    };
  });
}
