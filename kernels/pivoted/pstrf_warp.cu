// A = F F^H with diagonal pivoting, left-looking, for orders up to G. A group of G lanes for each
// matrix, and a lane for each row. F is built in shared memory.
#include "core/info.cuh"
#include "pivoted/pivots.cuh"

constexpr int kWarps = 2;

template <class T, int G>
__global__ void __launch_bounds__(32 * kWarps)
    pstrf_warp(Batch<const T> a_batch, Batch<T> f_batch, int* piv, int* ranks, Info info,
               double tol) {
  using R = Real<T>;
  auto& factors = shared_memory<T[kWarps * 32 / G][G][G + 1]>();
  auto& f = factors[threadIdx.x / G];
  Lanes<G> team;
  const unsigned matrix = first_of_warp<kWarps, 32 / G>() + threadIdx.x % 32 / G;
  const int n = a_batch.rows, most = f_batch.cols, row = team.rank();
  const bool exists = matrix < a_batch.count, has_row = exists && row < n;
  const Window<const T> a = a_batch[matrix];

  const R diagonal = has_row ? real(a.at(row, row)) : 0;
  R squares = 0;
  Candidate<R> own = {diagonal, row, row};
  const Limits<R> limits(team.largest(own.size > 0 ? own.size : 0), n, tol);
  Candidate<R> pivot;
  int rank = 0;
  // A matrix that has stopped elects the same pivot again, until the whole warp has stopped.
#pragma unroll 1
  for (int j = 0;; ++j) {
    const bool open = has_row && own.place >= rank;
    pivot = best_of(team, open ? own.judged(limits.floor) : Candidate<R>::none());
    const bool going = j < most && limits.accepts(pivot);
    if (!__ballot_sync(kWholeWarp, going)) break;
    if (going) {
      const R root = sqrt(pivot.size);
      T entry = from_real<T>(row == pivot.row ? root : 0);
      if (open && row != pivot.row) {
        const T stored = hermitian_entry(a, row, pivot.row);
        T sum = from_real<T>(0);
#pragma unroll 4
        for (int k = 0; k < j; ++k) sum = mul_add(f[row][k], conj(f[pivot.row][k]), sum);
        entry = (stored - sum) / root;
        squares += abs_squared(entry), own.size = diagonal - squares;
      }
      f[row][j] = entry;
      own.place = own.swapped(j, pivot);
      ++rank;
    }
    __syncwarp(); // Column j is there for every row.
  }
  if (!exists) return;

  const bool failed = pivot.failed();
  const Window<T> result = f_batch[matrix];
  const bool down = result.column_major();
#pragma unroll 1
  for (int line = 0; line < (down ? most : n); ++line) {
    const int i = down ? row : line, k = down ? line : row;
    if (i >= n || k >= most) break;
    result.at(i, k) = failed ? not_a_number<T>() : k < rank ? f[i][k] : from_real<T>(0);
  }
  if (has_row) piv[matrix * n + own.place] = failed ? -1 : row;
  if (row == 0) {
    ranks[matrix] = failed ? -1 : rank;
    if (info) info.report(matrix, failed ? rank + 1 : 0);
  }
}
