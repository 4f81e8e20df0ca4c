// Copies the upper triangle of each m x n matrix and zeroes the rest, a thread for each entry.
#include "core/entries.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    upper_triangle(const T* h_data, Layout h_layout, T* r_data, Layout r_layout, Batch batch, int m,
                   int n) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(m, n);
  if (matrix >= batch.count) return;
  matrix_of(r_data, r_layout, batch, matrix, m, n).at(row, col) =
      row <= col ? matrix_of(h_data, h_layout, batch, matrix, m, n).at(row, col) : from_real<T>(0);
}
