// Makes each failed factor finite if A is: the columns from its bad pivot on become those of -I.
// Solves with it then give zeros for zeros, and its log-determinant is still NaN. `threads` threads
// take each matrix, and a thread whole columns. `a` must not be `l`.
#include "core/grid.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    mend_failed(Batch<const T> a_batch, Batch<T> l_batch, const int* info, int threads) {
  const Entry own = Entry::of_thread(1, threads);
  if (own.matrix >= l_batch.count || info[own.matrix] == 0) return;
  const int bad = info[own.matrix] - 1;
  const Window<const T> a = a_batch[own.matrix];
  const Window<T> l = l_batch[own.matrix];
  for (int col = own.col; col < l.cols; col += threads) {
    for (int row = max(col, bad); row < l.rows; ++row) {
      T& entry = l.at(row, col);
      if (col < bad && magnitude(entry) < infinity<Real<T>>()) continue;
      const T read = row == col ? from_real<T>(real(a.at(row, col))) : a.at(row, col);
      const bool finite = magnitude(read) < infinity<Real<T>>();
      entry = finite ? from_real<T>(row == col ? -1 : 0) : not_a_number<T>();
    }
  }
}
