// The reflectors of one fixed, dense, real orthogonal matrix, as geqrf would leave them. A warp for
// each. Its tail is pseudo-random with a norm near 1, so it turns its axis to a random direction.
#include "core/grid.cuh"
#include "core/team.cuh"

// Uniform between -1 and 1: rounds of a multiplication and a shift mix all the bits of the place.
__forceinline__ float noise_at(unsigned row, unsigned col) {
  unsigned long long bits = (1ull * col << 32) + row;
#pragma unroll
  for (int round = 0; round < 3; ++round) bits *= 0x9e3779b97f4a7c15ull, bits ^= bits >> 29;
  return int(bits >> 32) * 0x1p-31f;
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads) random_reflectors(Batch<T> h_batch, Batch<T> tau) {
  const int n = h_batch.rows;
  const auto [matrix, col, lane] = Entry::of_thread(n, 32);
  if (matrix > 0) return;
  const Window<T> h = h_batch[0];
  const float scale = sqrt(3.f / (n - col));
  double squares = 0;
#pragma unroll 1
  for (int row = lane; row < n; row += 32) {
    const float entry = row > col ? noise_at(row, col) * scale : 0;
    h.at(row, col) = from_real<T>(entry);
    squares = minus_norm(squares, double(entry));
  }
  const double length = 1 - Lanes<32>::sum(squares);
  if (lane == 0) tau[0].at(col, 0) = from_real<T>(2 / length);
}
