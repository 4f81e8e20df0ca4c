// Replaces V by M if that keeps the least residual, and otherwise, or at full column rank, by D^-1
// V (svd/units.cuh). `weights` is optional, and gets the diagonal of G, where the solution has the
// least |G X|: that of I, or of D. A lane for each row.
#include "svd/units.cuh"

// A column of M adds (eps s_1 + the largest dropped value) |D m| / s to a residual. That may be
// this many times what D^-1 V adds, and this many eps more (cholsolve/dask/column_units.py).
constexpr float kMostGrowth = 10, kMostEps = 1000;

// Without a count of blocks, some assemblers spill to fit more of them.
template <class T>
__global__ void __launch_bounds__(kBlockThreads, 2)
    choose_vectors(Batch<const float> s, double rtol, Batch<T> v_batch,
                   Batch<const float> scales_batch, Batch<const Double<T>> m_batch,
                   Batch<float> weights, float* posted, int parts, int lanes, int last) {
  const Group group = Group::of_thread(s.count, parts, lanes);
  const Spectrum spectrum{s[group.matrix], rtol};
  const Window<T> v = v_batch[group.matrix];
  const Window<const float> scales = scales_batch[group.matrix];
  const Window<const Double<T>> m = m_batch[group.matrix];

  bool least_norm = group.present && spectrum.has_null_space(v.rows);
  const int rank = least_norm ? spectrum.rank() : 0;
  const float noise = spectrum.at(0) + spectrum.at(rank) / kEpsilon<float>;
#pragma unroll 1
  for (int col = 0; __ballot_sync(kWholeWarp, col < rank); ++col) {
    const float squares = group.reduce(
        col < rank ? v.rows : 0, posted + (1ll * group.matrix * v.cols + col) * parts, last,
        [&](int row) { return abs_squared(to_single(m.at(row, col)) * scales.at(row, 0)); },
        [](float x, float y) { return x + y; });
    const float most = kMostGrowth + kMostEps * spectrum.at(col) / noise;
    if (col < rank) least_norm &= squares <= most * most;
  }
  if (!last) return;

  group.share(v.rows, [&](int row) {
    const float scale = scales.at(row, 0);
    if (weights.data) weights[group.matrix].at(row, 0) = least_norm ? 1 : scale;
    for (int col = 0; col < v.cols; ++col) {
      T& entry = v.at(row, col);
      entry = least_norm && col < rank ? to_single(m.at(row, col)) : entry * normalizer(scale);
    }
  });
}
