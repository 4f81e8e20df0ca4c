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
// so that whole aligned strips move in 16-byte packs; others go by element. Lines past the last
// hold zeros or repeat it, and their sums are meaningless.
template <class T, int LINES, int THREADS, bool K_MAJOR> class OperandLoader {
public:
  static constexpr int kStageK = kStrip<T>, kPitch = kStageK + kPack<T>;
  struct alignas(16) Stage {
    T data[K_MAJOR ? LINES * kPitch : 4 * MNMajor<T, LINES>::kQuarter];
  };

  static __forceinline__ bool has_packs(const Panel<T>& panel) {
    return panel.window.packed & (K_MAJOR ? kAlongRows : kAlongColumns) &&
           panel.window.rows == LINES;
  }

  __forceinline__ OperandLoader(const Panel<T>& panel, bool may_pack) : panel(panel) {
    const Window<const T>& window = panel.window;
    if (may_pack && has_packs(panel)) {
      packed_from = kStageK;
      next = window.data + Packs::major() * major_stride() + Packs::minor();
    } else {
      packed_from = kNever;
      next = K_MAJOR ? &window.at(Elements::major(), Elements::minor())
                     : &window.at(min(Elements::minor(), window.rows - 1), Elements::major());
    }
  }

  static __forceinline__ auto operand(const Stage& stage, int first_line) {
    if constexpr (K_MAJOR) {
      return KMajor<T, kPitch>{stage.data + first_line * kPitch};
    } else {
      return MNMajor<T, LINES>{stage.data + first_line};
    }
  }

  __forceinline__ bool packs(int remaining) const { return remaining >= packed_from; }
  // Whether the next strip is whole, and goes by elements that a 32-bit stride can find.
  __forceinline__ bool elements(int remaining) const {
    return remaining >= kStageK && packed_from == kNever && major_bytes() == int(major_bytes());
  }

  // Starts loading the next strip. It starts at column k, with `remaining` columns left. PACKS says
  // that packs(remaining) is known to hold.
  template <bool PACKS> __forceinline__ void load(Stage& stage, int k, int remaining) {
    if (PACKS || packs(remaining)) {
      const T* from = next;
#pragma unroll
      for (int i = 0; i < kMajors; i += Packs::kStep, from += Packs::kStep * major_stride()) {
        copy_async(&pack_at<kPack<T>>(Packs::in(stage, i)), &pack_at<kPack<T>>(from), true);
      }
    } else if (elements(remaining)) {
      load_elements<1>(stage, 0);
    } else {
      load_with_zeros(stage, k, remaining);
    }
    next += panel.advance;
    pin(next); // Or an unrolled loop keeps a pointer for each of its stages.
  }

  // The same in PARTS calls, where packs() is known to hold, or else elements().
  template <bool PACKS, int PARTS> __forceinline__ void load_part(Stage& stage, int part) {
    if constexpr (PACKS) {
      for_each_pack_of<PARTS>(stage, part, [&](Pack<T>& pack) {
        copy_async(&pack, &pack_at<kPack<T>>(next), true);
        next += Packs::kStep * major_stride();
      });
    } else {
      load_elements<PARTS>(stage, part);
    }
    if (part == PARTS - 1) next += panel.advance - PACKS * kMajors * major_stride();
    pin(next);
  }

  // Looks at the packs that this thread loads, if the strip moves in packs.
  template <int PARTS>
  __forceinline__ void inspect_part(Stage& stage, int part, RangeCheck& check) const {
    for_each_pack_of<PARTS>(stage, part, [&](const Pack<T>& pack) { check.add(pack); });
  }

private:
  static constexpr int kMajors = K_MAJOR ? LINES : kStageK, kNever = 0x7fffffff;

  // A thread's pieces of WIDTH elements: at minor() in every kStep-th run from major() on.
  template <int WIDTH> struct Share {
    static constexpr int kPieces = (K_MAJOR ? kStageK : LINES) / WIDTH;
    static constexpr int kStep = THREADS / kPieces;
    static_assert(THREADS % kPieces == 0 && kMajors % kStep == 0, "threads must tile the stage");

    static __forceinline__ int minor() { return threadIdx.x % kPieces * WIDTH; }
    static __forceinline__ int major() { return threadIdx.x % THREADS / kPieces; }
    static __forceinline__ constexpr int offset(int run) {
      return K_MAJOR ? run * kPitch : MNMajor<T, LINES>::offset(run);
    }
    // kStep is a power of two above major(), so their offsets simply add.
    static __forceinline__ T* in(Stage& stage, int i) {
      return stage.data + offset(major()) + minor() + offset(i);
    }
  };
  using Packs = Share<kPack<T>>;
  using Elements = Share<1>;

  Panel<T> panel;
  const T* next;   // This thread's first piece of the next strip.
  int packed_from; // A strip with this many columns can move in packs.

  template <int PARTS, class Visit>
  static __forceinline__ void for_each_pack_of(Stage& stage, int part, Visit visit) {
#pragma unroll
    for (int i = 0; i < kMajors; i += Packs::kStep) {
      if (i * PARTS / kMajors == part) visit(pack_at<kPack<T>>(Packs::in(stage, i)));
    }
  }

  __forceinline__ long long major_stride() const {
    return K_MAJOR ? panel.window.row_stride : panel.window.col_stride;
  }
  __forceinline__ long long major_bytes() const { return major_stride() * int(sizeof(T)); }

  // Each address is one multiply-add, and no copy has a condition.
  template <int PARTS> __forceinline__ void load_elements(Stage& stage, int part) const {
    int last = panel.window.rows - 1 - Elements::major(), bytes = major_bytes();
    pin(last), pin(bytes); // Or each copy keeps its offset in registers between calls.
#pragma unroll
    for (int i = 0; i < kMajors; i += Elements::kStep) {
      if (i * PARTS / kMajors != part) continue;
      const long long offset = 1ll * (K_MAJOR ? min(i, last) : i) * bytes;
      const char* const from = reinterpret_cast<const char*>(next) + offset;
      copy_async(Elements::in(stage, i), reinterpret_cast<const T*>(from), true);
    }
  }

  // For any strip, such as the last.
  __forceinline__ void load_with_zeros(Stage& stage, int k, int remaining) const {
    int line = K_MAJOR ? Elements::major() : Elements::minor();
    int column = K_MAJOR ? Elements::minor() : Elements::major();
    pin(line), pin(column); // What follows is not worth registers between calls.
    const Window<const T>& window = panel.window;
    const int lines_left = window.rows - line, columns_left = remaining - column;
    const int wanted =
        K_MAJOR ? (columns_left > 0 ? lines_left : 0) : (lines_left > 0 ? columns_left : 0);
    const T* from = &window.at(line, column) + unsigned(k) / kStageK * panel.advance;
    if (wanted <= 0) from = window.data;
    // MNMajor's offsets repeat after a quarter of the strip.
    constexpr int run = smaller(kMajors, larger(4 * Elements::kStep, 2 * kPack<T>));
#pragma unroll 1
    for (int first = 0; first < kMajors; first += run) {
      T* const to = Elements::in(stage, first);
      int left = wanted - first;
      pin(left), pin(from); // Or each copy works out its address and its test afresh.
#pragma unroll
      for (int i = 0; i < run; i += Elements::kStep) {
        copy_async(to + Elements::offset(i), from, i < left);
        if (i + Elements::kStep < left) from += Elements::kStep * major_stride();
      }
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
      : stages(stages), a(a, !kCanOverlap || LoaderB::has_packs(b)),
        b(b, !kCanOverlap || LoaderA::has_packs(a)), conjugate(conjugate_b) {}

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
    if constexpr (OVERLAP && kCanOverlap) {
      k = a.packs(kStageK) ? add_overlapped<true>(k, end) : add_overlapped<false>(k, end);
    } else if constexpr (kSteadyStages > 0) {
      constexpr int span = kSteadyStages * kStageK;
#pragma unroll 1
      for (; loads_only<true>(span, end - k); k += span) {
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
  // would wait for copies that it has only just started. It loads both operands in the same way.
  static constexpr bool kCanOverlap =
      Shape::kBlocks == 1 && kAhead >= 3 && Shape::kEngine != Engine::fma;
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

  // Whether all that is loaded during the next `span` of `remaining` columns is whole strips, of
  // packs or else of elements.
  template <bool PACKS> __forceinline__ bool loads_only(int span, int remaining) const {
    remaining -= span + (kAhead - 1) * kStageK;
    return PACKS ? a.packs(remaining) && b.packs(remaining)
                 : a.elements(remaining) && b.elements(remaining);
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

  // Adds stages from column k while their loads are whole strips, and returns where it stopped.
  //
  // Loads keep the load/store unit nearly as busy as mma keep the tensor cores, so the two must
  // alternate. Each band of 16 rows therefore comes with its share of the next half stage's
  // operands, and of the copies of a later stage.
  //
  // A barrier opens two stages, so a warp leaves it with operands in registers. The guard checks
  // each stage during the one before, and ends the loop at one that is out of range.
  template <bool PACKS> __forceinline__ int add_overlapped(int k, int end) {
    constexpr int span = kSliced ? kSlice : kStageK;
    if (!loads_only<PACKS>(span, end - k)) return k;
    wait_copies<kAhead - 2>();
    bool out_of_range = sync_and_check(kStageK); // Two stages have landed for every thread.
    Fragments next;
    read<1>(next, slot, 0, 0);
#pragma unroll 1
    for (; !out_of_range && loads_only<PACKS>(span, end - k); k += span) {
      // Both are so already; saying it makes addresses constant and the zeros free.
      if (span / kStageK % Shape::kStages == 0) slot = 0;
      slice = {};
#pragma unroll
      for (int i = 0; i < span; i += kStageK) out_of_range = overlapped_step<PACKS>(next);
      end_slice_at(0);
    }
    return k;
  }

  // Multiplies the stage whose first half is in `next`, and leaves the following one's there.
  template <bool PACKS> __forceinline__ bool overlapped_step(Fragments& next) {
    constexpr int bands = Shape::kWarpRows / 16, parts = 2 * bands;
    RangeCheck check;
    Fragments now;
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      const int half = part / bands, band = part % bands;
      keep_order();
      if (band == 0) now = next;
      read<bands>(next, half ? next_slot() : slot, 1 - half, band);
      if constexpr (kGuarded) {
        a.template inspect_part<parts>(stages.a[next_slot()], part, check);
        b.template inspect_part<parts>(stages.b[next_slot()], part, check);
      }
      a.template load_part<PACKS, parts>(stages.a[previous_slot()], part);
      b.template load_part<PACKS, parts>(stages.b[previous_slot()], part);
      sums().template multiply<Shape::kEngine>(now, conjugate, band, band + 1);
    }
    commit_copies();
    slot = next_slot();
    wait_copies<kAhead - 2>();
    return sync_with(check); // The stage after next has landed, and no warp still reads this one.
  }

  template <int PARTS>
  __forceinline__ void read(Fragments& lines, int from, int half, int part) const {
    lines.template load<PARTS>(LoaderA::operand(stages.a[from], first_row()),
                               LoaderB::operand(stages.b[from], first_col()), half, part);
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
      // A pack that came by elements is the work of several threads.
      if (!a.packs(remaining) || !b.packs(remaining)) __syncthreads();
      a.template inspect_part<1>(stages.a[slot], 0, check);
      b.template inspect_part<1>(stages.b[slot], 0, check);
    }
    return sync_with(check);
  }

  static __forceinline__ bool sync_with(const RangeCheck& check) {
    if constexpr (kGuarded) return __syncthreads_or(check.failed());
    __syncthreads();
    return false;
  }
};
