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
  template <class T> __forceinline__ void add(Pack<T> pack) {
#pragma unroll
    for (int i = 0; i < kPack<T>; ++i) add(pack.at[i]);
  }
  __forceinline__ bool failed() const {
    return largest > 0x1p50f || smallest < 2 * __float_as_uint(0x1p-50f) - 1;
  }
};

// The rows of an operand, as a run of strips: the first is the leading columns of `window`.
template <class T> struct Panel {
  Window<const T> window;
  long long advance = kStrip<T> * window.col_stride; // From one strip to the next.
};

// Loads an operand into shared memory, a strip at a time. The shared layout follows the global one,
// so that whole aligned strips move in 16-byte packs; others go by element.
template <class T, int LINES, int THREADS, bool K_MAJOR> class OperandLoader {
public:
  static constexpr int kStageK = kStrip<T>, kPitch = kStageK + kPack<T>;
  static constexpr bool kHalves = 4 * LINES % THREADS == 0; // A thread has packs in each half.
  struct alignas(16) Stage {
    T data[K_MAJOR ? LINES * kPitch : 4 * MNMajor<T, LINES>::kQuarter];
  };

  __forceinline__ explicit OperandLoader(const Panel<T>& panel) : panel(panel) {
    const Window<const T>& window = panel.window;
    const bool packed = window.packed & (K_MAJOR ? kAlongRows : kAlongColumns);
    packed_from = packed && window.rows == LINES ? kStageK : 0x7fffffff;
    next = window.data + Packs::major() * major_stride() + Packs::minor();
  }

  static __forceinline__ auto operand(const Stage& stage, int first_line) {
    if constexpr (K_MAJOR) {
      return KMajor<T, kPitch>{stage.data + first_line * kPitch};
    } else {
      return MNMajor<T, LINES>{stage.data + first_line};
    }
  }

  __forceinline__ bool packs(int remaining) const { return remaining >= packed_from; }

  // Starts loading the next strip. It starts at column k, with `remaining` columns left. PACKS says
  // that packs(remaining) is known to hold.
  template <bool PACKS> __forceinline__ void load(Stage& stage, int k, int remaining) {
    if (PACKS || packs(remaining)) {
      const T* from = next;
#pragma unroll
      for (int i = 0; i < kMajors; i += Packs::kStep, from += Packs::kStep * major_stride()) {
        copy_async(&pack_at<kPack<T>>(Packs::in(stage, i)), &pack_at<kPack<T>>(from), true);
      }
    } else {
      load_elements(stage, k, remaining);
    }
    next += panel.advance;
    pin(next); // Or an unrolled loop keeps a pointer for each of its stages.
  }

  // load<true> in two calls, of half this thread's packs each.
  __forceinline__ void load_half(Stage& stage, int half) {
    const long long step = Packs::kStep * major_stride();
#pragma unroll
    for (int i = 0; i < kMajors / 2; i += Packs::kStep, next += step) {
      copy_async(&pack_in_half(stage, half, i), &pack_at<kPack<T>>(next), true);
    }
    if (half) next += panel.advance - kMajors * major_stride();
    pin(next);
  }

  __forceinline__ void inspect_half(Stage& stage, int half, RangeCheck& check) const {
#pragma unroll
    for (int i = 0; i < kMajors / 2; i += Packs::kStep) check.add(pack_in_half(stage, half, i));
  }

  // Looks at what this thread itself loaded, which it may do before the barrier.
  __forceinline__ void inspect(Stage& stage, int remaining, RangeCheck& check) const {
    if (packs(remaining)) {
#pragma unroll
      for (int i = 0; i < kMajors; i += Packs::kStep) {
        check.add(pack_at<kPack<T>>(Packs::in(stage, i)));
      }
    } else {
#pragma unroll 2
      for (int i = 0; i < kMajors; i += Elements::kStep) check.add(*Elements::in(stage, i));
    }
  }

private:
  static constexpr int kMajors = K_MAJOR ? LINES : kStageK;

  // A thread's pieces of WIDTH elements: at minor() in every kStep-th run from major() on.
  template <int WIDTH> struct Share {
    static constexpr int kPieces = (K_MAJOR ? kStageK : LINES) / WIDTH;
    static constexpr int kStep = THREADS / kPieces;
    static_assert(THREADS % kPieces == 0 && kMajors % kStep == 0, "threads must tile the stage");

    static __forceinline__ int minor() { return threadIdx.x % kPieces * WIDTH; }
    static __forceinline__ int major() { return threadIdx.x % THREADS / kPieces; }
    static __forceinline__ T* in(Stage& stage, int i) {
      if constexpr (K_MAJOR) return stage.data + major() * kPitch + minor() + i * kPitch;
      // kStep is a power of two above major(), so their offsets simply add.
      using Lines = MNMajor<T, LINES>;
      return stage.data + Lines::offset(major()) + minor() + Lines::offset(i);
    }
  };
  using Packs = Share<kPack<T>>;
  using Elements = Share<1>;

  Panel<T> panel;
  const T* next;   // This thread's first pack of the next strip.
  int packed_from; // A strip with this many columns can move in packs.

  static __forceinline__ Pack<T>& pack_in_half(Stage& stage, int half, int i) {
    constexpr int size = sizeof(stage.data) / sizeof(T);
    return pack_at<kPack<T>>(Packs::in(stage, i) + half * (size / 2));
  }

  __forceinline__ long long major_stride() const {
    return K_MAJOR ? panel.window.row_stride : panel.window.col_stride;
  }

  __forceinline__ void load_elements(Stage& stage, int k, int remaining) const {
    int line = K_MAJOR ? Elements::major() : Elements::minor();
    int column = K_MAJOR ? Elements::minor() : Elements::major();
    pin(line), pin(column); // What follows is not worth registers between calls.
    const Window<const T>& window = panel.window;
    const int lines_left = window.rows - line, columns_left = remaining - column;
    const int wanted =
        K_MAJOR ? (columns_left > 0 ? lines_left : 0) : (lines_left > 0 ? columns_left : 0);
    const T* from = &window.at(line, column) + unsigned(k) / kStageK * panel.advance;
#pragma unroll 2
    for (int i = 0; i < kMajors; i += Elements::kStep, from += Elements::kStep * major_stride()) {
      copy_async(Elements::in(stage, i), i < wanted ? from : window.data, i < wanted);
    }
  }
};

// Sums A B^T in registers. One running sum would lose accuracy as K grows, so slices of kSlice
// columns are summed from zero and then added to the total. The guarded and FP16 engines spend
// those registers on larger tiles: their tensor cores already sum 16 terms at a time, so they add
// straight to the total.
template <class T, class Shape, bool A_K_MAJOR, bool B_K_MAJOR> class Product {
public:
  using LoaderA = OperandLoader<T, Shape::kRows, Shape::kThreads, A_K_MAJOR>;
  using LoaderB = OperandLoader<T, Shape::kCols, Shape::kThreads, B_K_MAJOR>;
  struct Stages {
    typename LoaderA::Stage a[Shape::kStages];
    typename LoaderB::Stage b[Shape::kStages];
  };

  static constexpr bool kGuarded = Shape::kEngine == Engine::guarded_tf32;
  static constexpr bool kSliced = !kGuarded && Shape::kEngine != Engine::fp16;

  // The longest K that it sums as accurately as BLAS does: 128 slices, or sums of a tensor core.
  static constexpr int kLongest = 128 * (kSliced ? Shape::kSlice : kStrip<T> / 2);

  __forceinline__ Product(Stages& stages, const Panel<T>& a, const Panel<T>& b, bool conjugate_b)
      : stages(stages), a(a), b(b), conjugate(conjugate_b) {}

  // Adds the columns from `begin`, where the last call ended, up to `end`. K may be divided
  // between calls at multiples of the tile's width, which changes no bit of the result.
  //
  // OVERLAP spends registers and code on a loop that keeps the tensor cores busy without the help
  // of other blocks. It changes no bit either.
  template <bool OVERLAP = false> __forceinline__ void add(int begin, int end) {
#pragma unroll 1
    for (slot = 0; slot < kAhead; ++slot) load<false>(slot, begin + slot * kStageK, end);
    slot = 0;
    int k = begin;
    // While all loads are whole packs, a loop without branches lets them hide among the products.
    if constexpr (OVERLAP && kCanOverlap && Shape::kEngine == Engine::fp64) {
      k = add_overlapped_fp64(k, end);
    } else if constexpr (OVERLAP && kCanOverlap && !kSliced) {
      k = add_overlapped_single(k, end);
    } else if constexpr (kSteadyStages > 0) {
      constexpr int span = kSteadyStages * kStageK;
#pragma unroll 1
      for (; loads_packs(span, end - k); k += span) {
        // Both are so already; saying it makes addresses constant and the zeros free.
        if (kSteadyStages % Shape::kStages == 0) slot = 0;
        if (span == kSlice) slice = {};
#pragma unroll
        for (int i = 0; i < span; i += kStageK) step<true>(k + i, end);
        end_slice_at(span == kSlice ? 0 : k + span);
      }
    }
#pragma unroll 1
    for (; k < end; k += kStageK) {
      step<false>(k, end);
      end_slice_at(k + kStageK);
    }
    __syncthreads(); // No warp still reads the stages, so their memory can be reused.
  }

  // Calls visit(row, col, pack) for this thread's entries of the finished product.
  template <class Visit> __forceinline__ void finish(Visit visit) {
    using A = decltype(LoaderA::operand(stages.a[0], 0));
    using B = decltype(LoaderB::operand(stages.b[0], 0));
    if constexpr (kSliced) slice.move_into(total);
    total.template for_each_pack<A, B>(
        [&](int row, int col, auto pack) { visit(first_row() + row, first_col() + col, pack); });
  }

private:
  static constexpr int kStageK = kStrip<T>, kSlice = Shape::kSlice;
  static constexpr int kAhead = Shape::kStages - 1;
  // Several blocks on a multiprocessor overlap each other. With fewer stages, an overlapped loop
  // would wait for copies that it has only just started.
  static constexpr bool kCanOverlap =
      Shape::kBlocks == 1 && kAhead >= 3 && LoaderA::kHalves && LoaderB::kHalves;
  // An FP64 stage is so few instructions that a whole slice is worth unrolling; a TF32 stage is
  // so many that a second loop is not worth compiling.
  static constexpr int kSteadyStages =
      Shape::kEngine == Engine::fp64 ? kSlice / kStageK : Shape::kEngine == Engine::fma;
  Stages& stages;
  int slot;
  LoaderA a;
  LoaderB b;
  bool conjugate;
  using Sums = Accumulator<T, Shape::kWarpRows, Shape::kWarpCols>;
  using Fragments = typename Sums::Fragments;
  Sums slice, total;

  __forceinline__ Sums& sums() { return kSliced ? slice : total; }

  static __forceinline__ int first_row() {
    return threadIdx.x / 32 / Shape::kWarpsAcross * Shape::kWarpRows;
  }
  static __forceinline__ int first_col() {
    return threadIdx.x / 32 % Shape::kWarpsAcross * Shape::kWarpCols;
  }

  __forceinline__ int previous_slot() const { return slot == 0 ? kAhead : slot - 1; }
  __forceinline__ int next_slot() const { return slot == kAhead ? 0 : slot + 1; }

  // Whether all that is loaded during the next `span` of `remaining` columns is whole packs.
  __forceinline__ bool loads_packs(int span, int remaining) const {
    remaining -= span + (kAhead - 1) * kStageK;
    return a.packs(remaining) && b.packs(remaining);
  }

  // Multiplies the stage that starts at column k, and refills the one before it.
  template <bool PACKS> __forceinline__ void step(int k, int end) {
    wait_copies<kAhead - 1>();
    // This stage has landed for every thread, and no warp still reads the previous one.
    const bool out_of_range = sync_and_check(end - k);
    load<PACKS>(previous_slot(), k + kAhead * kStageK, end);
    const auto b_lines = LoaderB::operand(stages.b[slot], first_col());
    if (out_of_range) {
      multiply_without_tf32(b_lines);
    } else {
      sums().template multiply<Shape::kEngine>(LoaderA::operand(stages.a[slot], first_row()),
                                               b_lines, conjugate);
    }
    slot = next_slot();
  }

  // The two overlapped loops add stages from column k while their loads are whole packs, and return
  // where they stopped. The assembler keeps memory instructions in order and moves mma among them,
  // so copies come after the loads that the next mma wait for.

  // The barrier comes halfway through a stage, when its second half is already in registers, so no
  // warp leaves it with nothing to multiply.
  __forceinline__ int add_overlapped_fp64(int k, int end) {
    if (!loads_packs(kSlice, end - k)) return k;
    wait_copies<kAhead - 1>();
    __syncthreads(); // The first stage has landed for every thread.
    Fragments first = fragments(0);
#pragma unroll 1
    for (; loads_packs(kSlice, end - k); k += kSlice) {
      // Both are so already; saying it makes addresses constant and the zeros free.
      if (kSlice / kStageK % Shape::kStages == 0) slot = 0;
      slice = {};
#pragma unroll
      for (int i = 0; i < kSlice; i += kStageK) {
        const int vacant = previous_slot();
        const Fragments second = fragments(1);
        load_half(vacant, 0);
        slice.template multiply<Engine::fp64>(first, conjugate);
        wait_copies<kAhead - 2>();
        __syncthreads(); // The next stage has landed, and no warp still reads this one.
        slot = next_slot();
        first = fragments(0);
        load_half(vacant, 1);
        commit_copies();
        slice.template multiply<Engine::fp64>(second, conjugate);
      }
      slice.move_into(total);
    }
    return k;
  }

  // The guard checks each stage during the one before. The first that is out of range ends the
  // loop.
  __forceinline__ int add_overlapped_single(int k, int end) {
    if (!loads_packs(kStageK, end - k)) return k;
    wait_copies<kAhead - 1>();
    bool out_of_range = sync_and_check(kStageK);
#pragma unroll 1
    for (; !out_of_range && loads_packs(kStageK, end - k); k += kStageK) {
      RangeCheck check;
      wait_copies<kAhead - 2>();
#pragma unroll(kGuarded ? 1 : 2) // Unrolled, the largest TF32 tiles spill.
      for (int half = 0; half < 2; ++half) {
        if constexpr (kGuarded) {
          a.inspect_half(stages.a[next_slot()], half, check);
          b.inspect_half(stages.b[next_slot()], half, check);
        }
        total.template multiply<Shape::kEngine>(fragments(half), conjugate);
        load_half(previous_slot(), half);
      }
      commit_copies();
      slot = next_slot();
      out_of_range = sync_with(check);
    }
    return k;
  }

  __forceinline__ void load_half(int into, int half) {
    a.load_half(stages.a[into], half);
    b.load_half(stages.b[into], half);
  }

  __forceinline__ Fragments fragments(int half) const {
    Fragments lines;
    lines.load(LoaderA::operand(stages.a[slot], first_row()),
               LoaderB::operand(stages.b[slot], first_col()), half);
    return lines;
  }

  __forceinline__ void end_slice_at(int k) {
    if (kSliced && unsigned(k) % kSlice == 0) slice.move_into(total);
  }

  // The stage is a slice of its own, summed a band of rows at a time to save registers.
  template <class Lines> __forceinline__ void multiply_without_tf32(const Lines& b_lines) {
    constexpr int band = smaller(Shape::kWarpRows, 8 * kPack<T>);
#pragma unroll
    for (int row = 0; row < Shape::kWarpRows; row += band) {
      Accumulator<T, band, Shape::kWarpCols> part;
      part.template multiply<Engine::fma>(LoaderA::operand(stages.a[slot], first_row() + row),
                                          b_lines, conjugate);
      part.move_into(total, row);
    }
  }

  // Commits a group even when nothing is left, so that wait_copies always counts the same.
  template <bool PACKS> __forceinline__ void load(int into, int k, int end) {
    if (PACKS || k < end) {
      a.template load<PACKS>(stages.a[into], k, end - k);
      b.template load<PACKS>(stages.b[into], k, end - k);
    }
    commit_copies();
  }

  __forceinline__ bool sync_and_check(int remaining) {
    RangeCheck check;
    if constexpr (kGuarded) {
      a.inspect(stages.a[slot], remaining, check);
      b.inspect(stages.b[slot], remaining, check);
    }
    return sync_with(check);
  }

  static __forceinline__ bool sync_with(const RangeCheck& check) {
    if constexpr (kGuarded) return __syncthreads_or(check.failed());
    __syncthreads();
    return false;
  }
};
