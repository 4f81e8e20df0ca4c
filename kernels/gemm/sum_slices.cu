// Adds C to the sum of `slices` matrices that lie one under another, a thread for each entry.
#include "core/entries.cuh"

template <class T, int WARPS>
__global__ void __launch_bounds__(32 * WARPS)
    sum_slices(const T* part_data, Layout part_layout, const T* c_data, Layout c_layout,
               T* sum_data, Layout sum_layout, Batch batch, int m, int n, int slices) {
  const auto [matrix, row, col] = Entry::of_thread<WARPS>(m, n);
  if (matrix >= batch.count) return;
  const Window<const T> parts = matrix_of(part_data, part_layout, batch, matrix, slices * m, n);
  T total = from_real<T>(0);
#pragma unroll 1
  for (int first = 0; first < slices; first += 16) { // One running sum would lose accuracy.
    T sum = from_real<T>(0);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (first + i < slices) sum = sum + parts.at((first + i) * m + row, col);
    }
    total = total + sum;
  }
  matrix_of(sum_data, sum_layout, batch, matrix, m, n).at(row, col) =
      total + matrix_of(c_data, c_layout, batch, matrix, m, n).at(row, col);
}
