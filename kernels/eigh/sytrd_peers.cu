// A panel of the tridiagonal form (eigh/sytrd_panel.cuh), with 2 to 32 resident blocks for each
// matrix. They share only mail, so none may write to `a`: the reflectors are left in the panel.
#include "core/resident.cuh"
#include "eigh/sytrd_panel.cuh"

// In a column's first round each block posts its parts of A v and of the dots, and adds up those of
// its own rows. In the second it posts its rows of the next column, and its part of p^H v.
template <class T, int WARPS> struct MailedPanel : Residents {
  static constexpr bool kAlone = false;
  static constexpr int kThreads = 32 * WARPS, kLetters = sizeof(T) == 16 ? 4 : 8;
  MailWord* words;
  int pitch;
  Mail<T> mail;

  __forceinline__ MailedPanel(MailWord* words, int pitch, int count, int rounds_before)
      : Residents(count, rounds_before), words(words), pitch(in_whole_runs(pitch)) {}

  // Slices are counted from the last row, so that they start on whole sectors.
  __forceinline__ Rows slice(int first, int n) const {
    const int height = (ceil_div(n - first, count) + 7) & -8, end = n - own * height;
    return {max(first, end - height), end};
  }

  // Each block has a vector and 32 numbers, and 32 more follow. launches/eigh.py knows the size.
  __forceinline__ void next_round() { mail = next_mail<T>(words, count * (pitch + 32) + 32); }
  __forceinline__ Mail<T> of_block(int block) const { return mail.after(block * (pitch + 32)); }

  // Completes y on this block's `rows` of those that are `left`, and the dots of so many `columns`.
  template <class Shared>
  __forceinline__ void add_parts(Shared& shared, T* y, Rows left, Rows rows, int columns) const {
    const int warp = warp_index<WARPS>(), lane = threadIdx.x % 32;
    const bool has_row = rows.has(left.begin);
    left.share<kThreads>([&](int i) {
      if (!rows.has(i)) of_block(own).post(i, y[i]);
    });
    if (warp == WARPS - 1) {
      // Even with no columns, each block hears from every other.
      const bool wanted = lane < max(columns, 1);
      if (wanted) of_block(own).post(pitch + lane, shared.dots.at[lane]);
      if (has_row && lane < columns) of_block(count).post(lane, shared.row.at[lane]);
      const T dot = total(pitch + lane, wanted, wanted ? shared.dots.at[lane] : T{});
      Letter<T> row = of_block(count).letter(lane, lane < columns);
      receive(row);
      shared.dots.at[lane] = dot, shared.row.at[lane] = row.value();
    }
#pragma unroll 1
    for (int last = rows.end - 1 - 32 * warp; last >= rows.begin; last -= kThreads) {
      const int i = last - lane;
      const T sum = total(i, i >= rows.begin, i >= rows.begin ? y[i] : T{});
      if (i >= rows.begin) y[i] = sum;
    }
    __syncthreads(); // The sums are whole.
  }

  __forceinline__ void post_entry(T*, int i, T entry) const { mail.post(i, entry); }

  // Fills y and the head, and returns the sum of every block's `overlap`.
  template <class Shared>
  __forceinline__ T gather(Shared& shared, T* y, int begin, int n, T overlap, bool has_head) const {
    const int warp = warp_index<WARPS>(), lane = threadIdx.x % 32;
    if (threadIdx.x == 0) {
      mail.post(pitch + own, overlap);
      if (has_head) of_block(1).post(0, shared.head);
    }
    Letter<T> part = mail.letter(pitch + lane, lane < count);
    Letter<T> head = of_block(1).letter(0, threadIdx.x == 0);
    int last = n - 1 - 32 * warp;
#pragma unroll 1
    do {
      Letter<T> entries[kLetters];
#pragma unroll
      for (int k = 0; k < kLetters; ++k) {
        const int i = last - k * kThreads - lane;
        entries[k] = mail.letter(i, i >= begin);
      }
      receive(part, head, entries);
#pragma unroll
      for (int k = 0; k < kLetters; ++k) {
        const int i = last - k * kThreads - lane;
        if (i >= begin) y[i] = entries[k].value();
      }
    } while ((last -= kLetters * kThreads) >= begin);
    if (threadIdx.x == 0) shared.head = head.value();
    __syncthreads(); // Everything has arrived.
    return Lanes<32>::sum(part.value());
  }

private:
  // Of `sum` and what each other block has posted in place i. The whole warp calls it.
  __forceinline__ T total(int i, bool wanted, T sum) const {
#pragma unroll 1
    for (int first = 0; first < count - 1; first += kLetters) {
      Letter<T> parts[kLetters];
#pragma unroll
      for (int k = 0; k < kLetters; ++k) {
        const int other = first + k + (first + k >= own);
        parts[k] = of_block(other).letter(i, wanted && other < count);
      }
      receive(parts);
#pragma unroll
      for (int k = 0; k < kLetters; ++k) sum = sum + parts[k].value();
    }
    return sum;
  }
};

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    sytrd_peers(T* a, T* panel, Real<T>* bands, T* taus, T* spare, int n, int pitch, int first,
                int width, MailWord* mail, int blocks) {
  // Every column has two rounds, so the mail of a matrix is cleared only once.
  MailedPanel<T, WARPS> exchange(mail, pitch, blocks, 2 * first);
  reduce_panel<T, N, WARPS>(exchange, a, panel, bands, taus, spare, n, pitch, first, width);
}
