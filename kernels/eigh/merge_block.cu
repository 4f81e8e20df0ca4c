// One level of divide and conquer for real tridiagonal matrices of order n, padded to `rows`: a
// block joins two neighbouring parts of order `half` <= N / 2, with a thread for each eigenvalue.
//
// `z` has the parts' eigenvectors one under another, and `values` their eigenvalues. The joined
// matrix is diag(Z1, Z2) (D + rho z z^T) diag(Z1, Z2)^T. The block replaces the values, and writes
// the eigenvectors U of the middle factor, with the sorting and the deflation folded in, so that
// one product finishes the level. The last level is given `scales`, `results` and `info`.
#include "core/info.cuh"
#include "core/ptx.cuh"
#include "core/team.cuh"
#include "eigh/secular.cuh"

template <class R, int N> struct Merge {
  static constexpr int kUncoupled = -2, kRotatedAway = -1;
  R keys[N];
  // By position in ascending order.
  R d[N], z[N], cosine[N], sine[N];
  int source[N], partner[N]; // `partner` was rotated into this position, or is -1.
  int kept[N];               // The index among those that stay coupled, or one of the two marks.
  // By that index.
  R poles[N], weights[N], origins[N], offsets[N];
  int count;
  Block<N> block;

  // The place of keys[i] in ascending order.
  __forceinline__ int rank_of(int i, int size) const {
    int rank = 0;
#pragma unroll 4
    for (int j = 0; j < size; ++j) rank += keys[j] < keys[i] || (keys[j] == keys[i] && j < i);
    return rank;
  }

  // Uncouples the positions whose z is negligible, or can be rotated into a close neighbour's.
  __forceinline__ void deflate(int size, R rho, R tolerance) {
    int previous = -1, total = 0;
    const auto keep = [&] {
      poles[total] = d[previous], weights[total] = z[previous], kept[previous] = total++;
    };
#pragma unroll 1
    for (int p = 0; p < size; ++p) {
      partner[p] = -1, kept[p] = kUncoupled;
      if (rho * fabs(z[p]) <= tolerance) continue;
      if (previous >= 0) {
        const R gap = d[p] - d[previous], squared = fma(z[p], z[p], z[previous] * z[previous]);
        if (fabs(gap * z[p] * z[previous]) <= tolerance * squared) {
          const R norm = sqrt(squared), s = z[previous] / norm;
          cosine[p] = z[p] / norm, sine[p] = s, z[p] = norm;
          d[p] = fmax(d[p] - s * s * gap, d[previous]), d[previous] += s * s * gap;
          partner[p] = previous, kept[previous] = kRotatedAway;
        } else {
          keep();
        }
      }
      previous = p;
    }
    if (previous >= 0) keep();
    count = total;
  }

  // The z for which the computed roots are exact (Gu and Eisenstat), up to a common factor. With
  // it the vectors are orthogonal however close the roots are.
  __forceinline__ R matching_weight(int i) const {
    const auto distance = [&](int j) {
      return Root<R>{origins[j], offsets[j]}.distance_to(poles[i]);
    };
    R product = -distance(count - 1);
#pragma unroll 2
    for (int j = 0; j + 1 < count; ++j) product *= distance(j) / (poles[i] - poles[j + (j >= i)]);
    return weights[i] < 0 ? -sqrt(product) : sqrt(product);
  }
};

template <class R, int N>
__global__ void __launch_bounds__(N, 1)
    merge_block(const R* band_data, const R* z_data, R* value_data, R* u_data, const R* scales,
                R* results, Info info, int n, int rows, int half) {
  auto& m = shared_memory<Merge<R, N>>();
  const int width = 2 * half, i = threadIdx.x, matrix = blockIdx.x / (rows / width);
  const int start = blockIdx.x % (rows / width) * width, size = min(width, n - start);
  const long long top = 1ll * matrix * rows + start;
  R* const u = u_data + top * width;
  const auto finish = [&](int place, R value) {
    if (results) {
      results[1ll * matrix * n + place] = value / scales[matrix];
    } else {
      value_data[top + place] = value;
    }
  };

  const R coupling = band_data[(2ll * matrix + 1) * n + start + half - 1];
  const R old = i < size ? value_data[top + i] : 0;
  const R largest = m.block.largest(fmax(magnitude(old), magnitude(coupling)));
  const bool failed = largest == infinity<R>();
  if (info && i == 0) info.report(matrix, failed);
  if (i < width) {
    for (int row = failed || i >= size ? 0 : size; row < width; ++row) {
      u[row * width + i] = failed ? not_a_number<R>() : 0;
    }
  }
  if (failed) {
    if (i < size) finish(i, not_a_number<R>());
    return;
  }

  const R scale = normalizer(largest), rho = fabs(coupling) * scale;
  m.keys[i] = old * scale;
  __syncthreads(); // The old eigenvalues are there.
  if (i < size) {
    // The last row of Z1, then the first of Z2, which follows it in memory.
    const R entry = z_data[(top + half - 1) * half + i];
    const int p = m.rank_of(i, size);
    m.d[p] = m.keys[i], m.z[p] = i >= half && coupling < 0 ? -entry : entry, m.source[p] = i;
  }
  __syncthreads(); // They are sorted.
  if (i == 0) m.deflate(size, rho, 2 * kEpsilon<R> * (largest * scale));
  __syncthreads(); // The coupled ones are listed.

  const int j = i < size ? m.kept[i] : -1;
  Root<R> root{i < size ? m.d[i] : 0, 0};
  if (j >= 0) {
    root = secular_root(m.poles, m.weights, rho, m.count, j);
    m.origins[j] = root.pole, m.offsets[j] = root.offset;
  }
  m.keys[i] = root.pole + root.offset;
  __syncthreads(); // Every root is found, and no thread still reads another's weight.
  if (j >= 0) m.weights[j] = m.matching_weight(j);
  __syncthreads(); // The weights match the roots.
  if (i >= size) return;

  const auto component = [&](int k) { return m.weights[k] / root.distance_to(m.poles[k]); };
  // The squares span many magnitudes, and one running sum would drop the small ones.
  CompensatedSum<R> squares;
#pragma unroll 2
  for (int k = 0; j >= 0 && k < m.count; ++k) squares.add(abs_squared(component(k)));
  const R norm = sqrt(squares.value);
  const int place = m.rank_of(i, size);
  finish(place, m.keys[i] / scale);

  // The rotations are undone from the last, each handing its partner's entry to the one before.
  R carried = 0;
#pragma unroll 1
  for (int p = size - 1; p >= 0; --p) {
    const int k = m.kept[p], partner = m.partner[p];
    R entry = k == m.kUncoupled ? p == i : k == m.kRotatedAway ? carried : 0;
    if (k >= 0 && j >= 0) entry = component(k) / norm;
    if (partner >= 0) {
      const R c = m.cosine[p], s = m.sine[p], own = partner == i;
      carried = fma(s, entry, c * own);
      entry = fma(c, entry, -s * own);
    }
    u[m.source[p] * width + place] = entry;
  }
}
