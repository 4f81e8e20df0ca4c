// A panel of the tridiagonal form (eigh/sytrd_panel.cuh), with a block for each matrix. `a` gets
// the reflectors below its subdiagonal.
#include "eigh/sytrd_panel.cuh"

// The block has everything where it needs it.
template <class T> struct NoExchange {
  static constexpr bool kAlone = true;
  static constexpr int count = 1, own = 0;
  unsigned matrix = blockIdx.x;

  static __forceinline__ Rows slice(int first, int n) { return {first, n}; }
  static __forceinline__ void next_round() {}
  template <class Shared> static __forceinline__ void add_parts(Shared&, T*, Rows, Rows, int) {}
  static __forceinline__ void post_entry(T* y, int i, T entry) { y[i] = entry; }
  template <class Shared> static __forceinline__ T gather(Shared&, T*, int, int, T overlap, bool) {
    return overlap;
  }
};

template <class T, int N, int WARPS>
__global__ void __launch_bounds__(32 * WARPS, 1)
    sytrd_block(T* a, T* panel, Real<T>* bands, T* taus, T* spare, int n, int pitch, int first,
                int width) {
  NoExchange<T> exchange;
  reduce_panel<T, N, WARPS>(exchange, a, panel, bands, taus, spare, n, pitch, first, width);
}
