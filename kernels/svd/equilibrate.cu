// Copies each matrix as 2^-e A D^-1, with columns of norm between 1/2 and 1 (svd/units.cuh). D goes
// to `scales`, and its largest entry is 1. A column under eps of the longest is rounding noise, and
// takes that one's scale. `exponents` gets e, plus `given` if there is one. NaN or Inf makes the
// whole copy NaN. A lane for each column.
#include "svd/stored.cuh"
#include "svd/units.cuh"

// Without a count of blocks, some assemblers spill to fit more of them.
template <class T>
__global__ void __launch_bounds__(kBlockThreads, 2)
    equilibrate(Batch<const T> a_batch, Batch<T> copy_batch, Batch<float> scales, const int* given,
                int* exponents, int stored, double* posted, int parts, int lanes, int last) {
  const Group group = Group::of_thread(a_batch.count, parts, lanes);
  const Window<const T> a = a_batch[group.matrix];
  const auto entry = [&](int row, int col) { return stored_entry(a, stored, row, col); };
  // In double precision no square is out of range. NaN counts as infinite.
  const auto squares = [&](int col) {
    double sum = 0;
#pragma unroll 4
    for (int row = 0; row < a.rows; ++row) sum = minus_norm(sum, to_double(entry(row, col)));
    return fmin(fabs(sum), infinity<double>());
  };
  const double longest = group.reduce(a.cols, posted + 1ll * group.matrix * parts, last, squares,
                                      [](double x, double y) { return fmax(x, y); });
  if (!last) return;

  const bool finite = longest < infinity<double>(), scalable = finite && longest > 0;
  const auto exponent = [&](double sum) { return scalable ? (exponent_of(sum) >> 1) + 1 : 0; };
  const Window<T> copy = copy_batch[group.matrix];
  group.share(a.cols, [&](int col) {
    const double sum = squares(col);
    const int own = exponent(sum > kEpsilon<float> * kEpsilon<float> * longest ? sum : longest);
    scales[group.matrix].at(col, 0) = power_of_two<float>(own - exponent(longest));
    if (col == 0) exponents[group.matrix] = exponent(longest) + (given ? given[group.matrix] : 0);
    const Power<float> scale(-own);
#pragma unroll 4
    for (int row = 0; row < a.rows; ++row) {
      copy.at(row, col) = finite ? scale.times(entry(row, col)) : not_a_number<T>();
    }
  });
}
