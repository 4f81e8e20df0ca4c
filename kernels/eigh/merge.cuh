// One level of divide and conquer for real tridiagonal matrices of order n, padded to `rows`. Each
// merge joins two neighbouring parts of order `half`, with a crew of lanes for each eigenvalue. The
// padding may take all of the second part, or of both.
//
// `z` has the parts' eigenvectors one under another, and `values` their eigenvalues. The joined
// matrix is diag(Z1, Z2) (D + rho z z^T) diag(Z1, Z2)^T. A merge replaces the values, and writes
// the eigenvectors U of the middle factor, with the sorting and the deflation folded in, so that
// one product finishes the level. The last level is given `scales`, `results` and `info`, and its
// U has only n rows. `pitch` is the distance between rows of U.
#pragma once
#include "core/info.cuh"
#include "core/team.cuh"
#include "eigh/secular.cuh"

// launches/eigh.py knows how many there are.
enum Stage : int { kList, kSort, kDeflate, kRoots, kWeights, kVectors };

// The members that take a crew are called by whole warps.
template <class R, int N> struct Merge {
  static constexpr int kUncoupled = -2, kRotatedAway = -1;
  R keys[N];
  // By position in ascending order.
  R d[N], z[N], cosine[N], sine[N];
  int source[N], partner[N]; // `partner` was rotated into this position, or is -1.
  int kept[N];               // The index among those that stay coupled, or one of the two marks.
  // By that index.
  Pole<R> poles[N];
  Root<R> roots[N];
  R weights[N];
  int count;
  R largest; // Of the old eigenvalues and the coupling. Only merge_stages keeps it here.

  // The place of keys[i] in ascending order.
  __forceinline__ int rank_of(Crew crew, int i, int size) const {
    const R own = keys[i];
    int rank = 0;
    crew.share(size, [&](int j) { rank += keys[j] < own | (keys[j] == own & j < i); });
    crew.add_up(rank);
    return rank;
  }

  // Uncouples the positions whose z is negligible, or can be rotated into a close neighbour's.
  // One thread does this, so it reads each position a step ahead.
  __forceinline__ void deflate(int size, R rho, R tolerance) {
    int previous = -1, total = 0;
    R d_before, z_before, d_next = d[0], z_next = z[0];
    const auto keep = [&] {
      poles[total] = {d_before, z_before * z_before}, weights[total] = z_before;
      kept[previous] = total++;
    };
#pragma unroll 1
    for (int p = 0; p < size; ++p) {
      R d_own = d_next, z_own = z_next;
      if (p + 1 < size) d_next = d[p + 1], z_next = z[p + 1];
      if (rho * fabs(z_own) <= tolerance) continue;
      if (previous >= 0) {
        const R gap = d_own - d_before, squared = fma(z_own, z_own, z_before * z_before);
        if (fabs(gap * z_own * z_before) <= tolerance * squared) {
          const R norm = sqrt(squared), s = z_before / norm;
          cosine[p] = z_own / norm, sine[p] = s, z_own = norm;
          d_own = fmax(d_own - s * s * gap, d_before), d[previous] = d_before + s * s * gap;
          partner[p] = previous, kept[previous] = kRotatedAway;
        } else {
          keep();
        }
      }
      previous = p, d_before = d_own, z_before = z_own;
    }
    if (previous >= 0) keep();
    count = total;
  }

  // Takes the z for which the computed roots are exact (Gu and Eisenstat), up to a common factor.
  // With it the vectors are orthogonal however close the roots are.
  __forceinline__ void match_weight(Crew crew, int i) {
    const R own = poles[min(i, count - 1)].at;
    R product = 1;
    crew.share(i < count ? count - 1 : 0, [&](int j) {
      product *= roots[j].distance_to(own) / (own - poles[j + (j >= i)].at);
    });
    crew.multiply_up(product);
    if (i >= count || crew.rank() > 0) return;
    const R size = sqrt(product * -roots[count - 1].distance_to(own));
    weights[i] = weights[i] < 0 ? -size : size;
  }

  // The eigenvalue at position i.
  __forceinline__ Root<R> root_at(int i) const {
    return kept[i] >= 0 ? roots[kept[i]] : Root<R>{d[i], 0};
  }

  // Calls write(row, entry) for the eigenvector at position i, if that is below `size`.
  template <class Write>
  __forceinline__ void find_vector(Crew crew, int i, int size, Write write) const {
    const bool coupled = i < size && kept[i] >= 0;
    const Root<R> root = coupled ? roots[kept[i]] : Root<R>{};
    const auto component = [&](int k) { return weights[k] / root.distance_to(poles[k].at); };
    // The squares span many magnitudes, and one running sum would drop the small ones.
    CompensatedSum<R> squares;
    crew.share(coupled ? count : 0, [&](int k) { squares.add(abs_squared(component(k))); });
    crew.add_up(squares.value);
    const R norm = sqrt(squares.value);

    crew.share(i < size ? size : 0, [&](int p) {
      const int k = kept[p];
      if (k == kRotatedAway) return;
      R entry = k == kUncoupled && p == i;
      if (k >= 0 && coupled) entry = component(k) / norm;
      // A run of rotations is undone from its last, each handing an entry to the one before.
#pragma unroll 1
      for (; partner[p] >= 0; p = partner[p]) {
        const R c = cosine[p], s = sine[p], own = partner[p] == i;
        write(source[p], fma(c, entry, -s * own));
        entry = fma(s, entry, c * own);
      }
      write(source[p], entry);
    });
  }
};

// The stages of merge number `task`, for a block's crews from `first_crew` on. `schedule` says
// whether a stage `runs` in this launch, makes each one's results visible to the `next`, and finds
// the `largest`.
template <class R, int N, class Schedule>
__forceinline__ void merge(Merge<R, N>& m, Schedule schedule, unsigned task, Crew crew,
                           int first_crew, const R* band_data, const R* z_data, R* value_data,
                           R* u_data, const R* scales, R* results, Info info, int n, int rows,
                           int half, int pitch) {
  const int width = 2 * half, i = first_crew + crew.index(), matrix = task / (rows / width);
  const int start = task % (rows / width) * width, size = max(0, min(width, n - start));
  const int extent = results ? n : width, first_in_warp = first_crew + crew.first_in_warp();
  const bool leads = i < size && crew.rank() == 0, busy = first_in_warp < size;
  const bool reports = first_crew == 0 && threadIdx.x == 0;
  const long long top = 1ll * matrix * rows + start;
  R* const u = u_data + 1ll * task * extent * pitch;
  const auto finish = [&](int place, R value) {
    if (results) {
      results[1ll * matrix * n + place] = value / scales[matrix];
    } else {
      value_data[top + place] = value;
    }
  };

  const R coupling = size > half ? band_data[(2ll * matrix + 1) * n + start + half - 1] : 0;
  const R old = leads && schedule.runs(kList) ? value_data[top + i] : 0;
  // The last row of Z1, then the first of Z2, which follows it in memory.
  const R z = leads && schedule.runs(kSort) ? z_data[(top + half - 1) * half + i] : 0;
  const R largest = schedule.largest(m, value_data + top, size, old, magnitude(coupling), reports);
  const bool failed = largest == infinity<R>();
  if (info && reports && schedule.runs(kList)) info.report(matrix, failed);
  if (schedule.runs(kVectors)) {
    if (i < extent) {
      const int first = failed || i >= size ? 0 : size;
      crew.share(extent - first,
                 [&](int row) { u[(first + row) * pitch + i] = failed ? not_a_number<R>() : 0; });
    }
    if (failed && leads) finish(i, not_a_number<R>());
  }
  if (failed || size == 0) return;

  const R scale = normalizer(largest), rho = fabs(coupling) * scale;
  if (leads && schedule.runs(kList)) {
    m.keys[i] = old * scale, m.partner[i] = -1, m.kept[i] = m.kUncoupled;
  }
  schedule.next(); // The old eigenvalues are there.
  if (busy && schedule.runs(kSort)) {
    const int p = m.rank_of(crew, min(i, size - 1), size);
    if (leads) m.d[p] = m.keys[i], m.z[p] = i >= half && coupling < 0 ? -z : z, m.source[p] = i;
  }
  schedule.next(); // They are sorted.
  if (reports && schedule.runs(kDeflate)) m.deflate(size, rho, 2 * kEpsilon<R> * (largest * scale));
  schedule.next(); // The coupled ones are listed.

  if (schedule.runs(kRoots) && first_in_warp < m.count) {
    const Root<R> root = secular_root(crew, m.poles, rho, m.count, i);
    if (leads) m.roots[i] = root;
  }
  schedule.next(); // Every root is found.
  if (schedule.runs(kWeights)) {
    if (first_in_warp < m.count) m.match_weight(crew, i);
    if (leads) m.keys[i] = m.root_at(i).value();
  }
  schedule.next(); // The weights match the roots, and the new eigenvalues are there.
  if (!busy || !schedule.runs(kVectors)) return;

  const int place = m.rank_of(crew, min(i, size - 1), size);
  if (leads) finish(place, m.keys[i] / scale);
  m.find_vector(crew, i, size, [&](int row, R entry) { u[row * pitch + place] = entry; });
}
