// X[i, :] = B[source[i], :], or NaN for a negative source, a thread for each entry. A null `b` is
// the identity.
#include "core/entries.cuh"
#include "core/scaling.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    gather_rows(const T* b_data, Layout b_layout, const int* source_data, Layout source_layout,
                T* x_data, Layout x_layout, Batch batch, int n, int columns) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(n, columns);
  if (matrix >= batch.count) return;
  const int source = matrix_of(source_data, source_layout, batch, matrix, n, 1).at(row, 0);
  T entry = source < 0 ? not_a_number<T>() : from_real<T>(source == col);
  if (b_data && source >= 0) {
    entry = matrix_of(b_data, b_layout, batch, matrix, n, columns).at(source, col);
  }
  matrix_of(x_data, x_layout, batch, matrix, n, columns).at(row, col) = entry;
}
