// A block's product of two panels in global memory: a cp.async pipeline around the tile multiply.
#pragma once
#include "core/multiply.cuh"

// Tells whether float32 values are safe for three-term TF32: zero, or so far from both ends of the
// range that no term of a product overflows or loses bits. NaN survives either engine.
struct RangeCheck {
  float largest = 0;
  unsigned smallest = ~0u; // Doubled bits less one, so that the sign drops and zero wraps round.

  __forceinline__ void add(float x) {
    largest = fmaxf(largest, fabsf(x));
    smallest = min(smallest, 2 * __float_as_uint(x) - 1);
  }
  __forceinline__ void add(complex64 x) { add(x.re), add(x.im); }
  __forceinline__ bool failed() const {
    return largest > 0x1p50f || smallest < 2 * __float_as_uint(0x1p-50f) - 1;
  }
};

// Feeds the rows of a window to shared memory, one strip of columns at a time. The shared layout
// follows the global one, so that whole aligned stages move in 16-byte packs; others go by element.
template <class T, int LINES, int THREADS, bool DEPTH_MAJOR> struct Feed {
  static constexpr int kDepth = kStrip<T>, kPitch = kDepth + kPack<T>;
  struct alignas(16) Stage {
    T data[DEPTH_MAJOR ? LINES * kPitch : 4 * LineMajor<T, LINES>::kQuarter];
  };

  Window<const T> strip; // Its first kDepth columns are the next stage.
  long long advance;     // From one strip to the next.

  static __forceinline__ Feed of(const Window<const T>& panel) {
    return {panel, kDepth * panel.col_stride};
  }

  static __forceinline__ auto operand(const Stage& stage, int first_line) {
    if constexpr (DEPTH_MAJOR) {
      return DepthMajor<T, kPitch>{stage.data + first_line * kPitch};
    } else {
      return LineMajor<T, LINES>{stage.data + first_line};
    }
  }

  // Starts loading the next strip, of which `depth` columns exist.
  __forceinline__ void load(Stage& stage, int depth) {
    if (in_packs(depth)) {
      for_own<kPack<T>, true>(stage, [&](T* to, const T* from, int, int) {
        copy_async(&pack_at<kPack<T>>(to), &pack_at<kPack<T>>(from), true);
      });
    } else {
      for_own<1, false>(stage, [&](T* to, const T* from, int line, int k) {
        const bool inside = line < strip.rows && k < depth;
        copy_async(to, inside ? from : strip.data, inside);
      });
    }
    strip.data += advance;
  }

  // Looks at what this thread itself loaded, which it may do before the barrier.
  __forceinline__ void inspect(Stage& stage, int depth, RangeCheck& check) const {
    if (in_packs(depth)) {
      for_own<kPack<T>, true>(stage, [&](T* own, const T*, int, int) {
        const Pack<T> pack = pack_at<kPack<T>>(own);
#pragma unroll
        for (int i = 0; i < kPack<T>; ++i) check.add(pack.at[i]);
      });
    } else {
      for_own<1, false>(stage, [&](T* own, const T*, int, int) { check.add(*own); });
    }
  }

private:
  __forceinline__ bool in_packs(int depth) const {
    return (strip.packed & (DEPTH_MAJOR ? kAlongRows : kAlongColumns)) && strip.rows == LINES &&
           depth >= kDepth;
  }

  // Calls visit(shared, global, line, k) for this thread's pieces of WIDTH elements.
  template <int WIDTH, bool PACKED, class Visit>
  __forceinline__ void for_own(Stage& stage, Visit visit) const {
    constexpr unsigned minors = (DEPTH_MAJOR ? kDepth : LINES) / WIDTH;
    constexpr int majors = DEPTH_MAJOR ? LINES : kDepth, step = THREADS / minors;
    static_assert(THREADS % minors == 0 && majors % step == 0, "threads must tile the stage");
    const long long major_stride = DEPTH_MAJOR ? strip.row_stride : strip.col_stride;
    const long long minor_stride = PACKED ? 1 : DEPTH_MAJOR ? strip.col_stride : strip.row_stride;
    const int minor = threadIdx.x % minors * WIDTH, first = threadIdx.x % THREADS / minors;
    const T* from = strip.data + first * major_stride + minor * minor_stride;
#pragma unroll(PACKED ? majors / step : 2)
    for (int i = 0; i < majors; i += step, from += step * major_stride) {
      const int major = first + i;
      if constexpr (DEPTH_MAJOR) {
        visit(stage.data + major * kPitch + minor, from, major, minor);
      } else {
        visit(stage.data + LineMajor<T, LINES>::offset(major) + minor, from, minor, major);
      }
    }
  }
};

// Sums A B^T in registers. One running sum would lose accuracy with depth, so slices of kSlice
// columns are summed from zero and then added to the total.
template <class T, class Shape, bool A_DEPTH_MAJOR, bool B_DEPTH_MAJOR> class Product {
public:
  using FeedA = Feed<T, Shape::kRows, Shape::kThreads, A_DEPTH_MAJOR>;
  using FeedB = Feed<T, Shape::kCols, Shape::kThreads, B_DEPTH_MAJOR>;
  struct Stages {
    typename FeedA::Stage a[Shape::kStages];
    typename FeedB::Stage b[Shape::kStages];
  };

  __forceinline__ Product(Stages& stages, FeedA a, FeedB b, bool conjugate_b)
      : stages(stages), a(a), b(b), conjugate(conjugate_b) {}

  // Adds the columns from `begin`, where the last call ended, up to `end`. The bits of the result
  // do not depend on how the depth is divided between calls.
  __forceinline__ void add(int begin, int end) {
    constexpr int ahead = Shape::kStages - 1;
#pragma unroll 1
    for (int slot = 0; slot < ahead; ++slot) load(slot, end - begin - slot * kDepth);
    int slot = 0, free_slot = ahead;
#pragma unroll 1
    for (int k = begin; k < end; k += kDepth) {
      wait_copies<ahead - 1>();
      // This stage has landed for every thread, and no warp still reads the previous one.
      const bool out_of_range = sync_and_check(slot, end - k);
      load(free_slot, end - k - ahead * kDepth);
      const auto a_lines = FeedA::operand(stages.a[slot], first_row());
      const auto b_lines = FeedB::operand(stages.b[slot], first_col());
      if (out_of_range) {
        slice.template multiply<Engine::fma>(a_lines, b_lines, conjugate);
      } else {
        slice.template multiply<Shape::kEngine>(a_lines, b_lines, conjugate);
      }
      if (unsigned(k + kDepth) % kSlice == 0) slice.move_into(total);
      free_slot = slot;
      slot = slot == ahead ? 0 : slot + 1;
    }
    __syncthreads(); // No warp still reads the stages, so their memory can be reused.
  }

  // Calls visit(row, col, pack) for this thread's entries of the finished product.
  template <class Visit> __forceinline__ void finish(Visit visit) {
    using A = decltype(FeedA::operand(stages.a[0], 0));
    using B = decltype(FeedB::operand(stages.b[0], 0));
    slice.move_into(total);
    total.template for_each_pack<A, B>(
        [&](int row, int col, auto pack) { visit(first_row() + row, first_col() + col, pack); });
  }

private:
  static constexpr int kDepth = kStrip<T>, kSlice = 64;
  Stages& stages;
  FeedA a;
  FeedB b;
  bool conjugate;
  Accumulator<T, Shape::kWarpRows, Shape::kWarpCols> slice, total;

  static __forceinline__ int first_row() {
    return threadIdx.x / 32 / Shape::kWarpsAcross * Shape::kWarpRows;
  }
  static __forceinline__ int first_col() {
    return threadIdx.x / 32 % Shape::kWarpsAcross * Shape::kWarpCols;
  }

  // Commits a group even when nothing is left, so that wait_copies always counts the same.
  __forceinline__ void load(int slot, int depth) {
    if (depth > 0) {
      a.load(stages.a[slot], depth);
      b.load(stages.b[slot], depth);
    }
    commit_copies();
  }

  __forceinline__ bool sync_and_check(int slot, int depth) {
    if constexpr (Shape::kEngine == Engine::guarded_tf32) {
      RangeCheck check;
      a.inspect(stages.a[slot], depth, check);
      b.inspect(stages.b[slot], depth, check);
      return __syncthreads_or(check.failed());
    } else {
      __syncthreads();
      return false;
    }
  }
};
