// Replaces W by M, for the matrices that have a null space (svd/units.cuh). `lanes` lanes take each
// matrix, and a lane whole columns.
//
// This is Gram-Schmidt with Greville's update. Before step j, the columns before j are the dual
// basis of W's first j, and the rest are orthogonal to them. Column j is then q, the new direction.
#include "svd/units.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads, 2)
    dual_basis(Batch<const float> s, double rtol, Batch<const T> v_batch,
               Batch<const float> scales_batch, Batch<Double<T>> m_batch, int lanes) {
  using D = Double<T>;
  const Group group = Group::of_thread(s.count, 1, lanes);
  const Spectrum spectrum{s[group.matrix], rtol};
  const int n = v_batch.rows;
  const int rank = group.present && spectrum.has_null_space(n) ? spectrum.rank() : 0;
  if (!__ballot_sync(kWholeWarp, rank)) return;
  const Window<const T> v = v_batch[group.matrix];
  const Window<const float> scales = scales_batch[group.matrix];
  const Window<D> m = m_batch[group.matrix];
  const auto w = [&](int row, int col) { return to_double(v.at(row, col) * scales.at(row, 0)); };
  const auto dot = [&](auto left, int col) {
    D sum = from_real<D>(0);
#pragma unroll 2
    for (int row = 0; row < n; ++row) sum = mul_add(conj(left(row)), m.at(row, col), sum);
    return sum;
  };
  const auto add = [&](auto vector, D factor, int col) {
#pragma unroll 2
    for (int row = 0; row < n; ++row) m.at(row, col) = mul_add(vector(row), factor, m.at(row, col));
  };

#pragma unroll 1
  for (int j = 0; j < v.cols; ++j) {
    const auto q = [&](int row) { return m.at(row, j); };
    const double inverse = j < rank ? 1 / real(dot(q, j)) : 0;
    group.share(j < rank ? rank : 0, [&](int col) {
      const auto against = [&](int row) { return col < j ? w(row, j) : q(row); };
      if (col != j) add(q, -dot(against, col) * inverse, col);
    });
    __syncwarp(); // q has been read, and the next one is whole.
    if (j < rank && j % lanes == group.lane) {
      for (int row = 0; row < n; ++row) m.at(row, j) = q(row) * inverse;
    }
  }

  // That leaves W^H M off by eps times the square of W's condition number. W^H D^-1 V = I mends it.
  group.share(rank, [&](int col) {
#pragma unroll 1
    for (int j = 0; j < rank; ++j) {
      const D miss = from_real<D>(j == col) - dot([&](int row) { return w(row, j); }, col);
      const auto plain = [&](int row) { return v.at(row, j) * normalizer(scales.at(row, 0)); };
      add([&](int row) { return to_double(plain(row)); }, miss, col);
    }
  });
}
