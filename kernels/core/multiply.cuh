// The tile multiply: one warp adds A B^T to registers, from two operands in shared memory that
// are one strip (128 bytes) of K. All engines share the operand layouts and the accumulators.
//
// An operand is a set of lines (rows of A or of B), dealt to eight slots. With g = lane / 4 and
// t = lane % 4, a lane accumulates the lines of A in slot g against those of B in slots 2t and
// 2t + 1, which is the layout of mma. Neither the order of lines nor that of K matters to a
// product, so each layout picks the order that lets it load 16 bytes without bank conflicts.
#pragma once
#include "core/tile.cuh"

enum class Engine {
  fma,
  fp64,         // FP64 tensor cores.
  tf32,         // Three TF32 products; only for operands of moderate size, as in Cholesky.
  guarded_tf32, // tf32 for the stages whose operands allow it, fma for the others.
  fp16          // Three FP16 products, of operands whose packs already hold SplitHalves.
};

// A kernel's configuration, from Tiled in cholsolve/tuning/config.py: a ROWS x COLS tile for a
// block of WARPS_DOWN x WARPS_ACROSS warps, behind a pipeline of STAGES. BLOCKS should fit a
// multiprocessor, which caps the registers. Each SLICE of K is summed from zero.
template <int ROWS, int COLS, int WARPS_DOWN, int WARPS_ACROSS, int STAGES, int BLOCKS,
          Engine ENGINE, int SLICE>
struct Tiling {
  static constexpr int kRows = ROWS, kCols = COLS, kStages = STAGES, kBlocks = BLOCKS,
                       kSlice = SLICE;
  static constexpr int kThreads = 32 * WARPS_DOWN * WARPS_ACROSS;
  static constexpr int kWarpRows = ROWS / WARPS_DOWN, kWarpCols = COLS / WARPS_ACROSS;
  static constexpr int kWarpsAcross = WARPS_ACROSS;
  static constexpr Engine kEngine = ENGINE;
};

// Lines that are contiguous in K, PITCH elements apart.
template <class T, int PITCH> struct KMajor {
  const T* data;

  // How many of a slot's COUNT lines are neighbours.
  template <int COUNT> static constexpr int kRun = 1;

  // Pack number 2 * pair + half of each line in a slot. That is COUNT packs' worth of loads, of
  // which it makes those from `begin` up to `end`.
  template <int COUNT>
  __forceinline__ void load(Pack<T> (&lines)[COUNT], int slot, int pair, int half, int begin = 0,
                            int end = COUNT) const {
    const T* first = data + slot * PITCH + (2 * pair + half) * kPack<T>;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      if (begin <= i && i < end) lines[i] = pack_at<kPack<T>>(first + 8 * i * PITCH);
    }
  }
};

// LINES neighbouring lines at each k, with 32 bytes of padding after each quarter of the strip.
template <class T, int LINES> struct MNMajor {
  const T* data;

  template <int COUNT> static constexpr int kRun = smaller(COUNT, kPack<T>);
  static constexpr int kQuarter = 2 * kPack<T> * (LINES + 1);

  static __forceinline__ constexpr int offset(unsigned k) {
    return k * LINES + k / (2 * kPack<T>)*2 * kPack<T>;
  }

  template <int COUNT>
  __forceinline__ void load(Pack<T> (&lines)[COUNT], int slot, int pair, int half, int begin = 0,
                            int end = COUNT) const {
    constexpr int run = kRun<COUNT>;
    const T* first = data + pair * kQuarter + half * kPack<T> * LINES + slot * run;
#pragma unroll
    for (int k = 0; k < kPack<T>; ++k) {
#pragma unroll
      for (int i = 0; i < COUNT; i += run) {
        if (const int turn = i + k * run / kPack<T>; turn < begin || turn >= end) continue;
        const Pack<T, run> across = pack_at<run>(first + k * LINES + 8 * i);
#pragma unroll
        for (int r = 0; r < run; ++r) lines[i + r].at[k] = across.at[r];
      }
    }
  }
};

// The tensor engines see a pack as real numbers: the real parts, then any imaginary parts. A
// complex product is then two real ones, of A with (re, -im) of B and with (im, re) of B.
template <class T> struct Reals {
  static constexpr int kCount = 16 / sizeof(Real<T>), kHalf = kCount / 2;
  Real<T> at[kCount];

  static __forceinline__ Reals of(const Pack<T>& pack, bool conjugate) {
    Reals reals;
#pragma unroll
    for (int i = 0; i < kPack<T>; ++i) {
      reals.at[i] = real(pack.at[i]);
      if constexpr (kIsComplex<T>) reals.at[kHalf + i] = conj_if(pack.at[i], conjugate).im;
    }
    return reals;
  }

  __forceinline__ Reals for_part(bool imaginary) const {
    Reals reals = *this;
#pragma unroll
    for (int i = 0; kIsComplex<T> && i < kHalf; ++i) {
      reals.at[i] = imaginary ? at[kHalf + i] : at[i];
      reals.at[kHalf + i] = imaginary ? at[i] : -at[kHalf + i];
    }
    return reals;
  }
};

// x = high + low, each with the 11 bits that TF32 keeps.
template <class T> struct Split {
  Reals<T> high, low;

  // The tensor core drops a twelfth bit of `low`. Rounding it up in one operand keeps the two
  // errors from both adding to the truncation of the sum: a product is within 4.5 eps, not 5.
  static __forceinline__ Split of(const Reals<T>& x, bool round_up) {
    Split split;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      split.high.at[i] = round_to_tf32(x.at[i]);
      split.low.at[i] = x.at[i] - split.high.at[i];
      if (round_up) split.low.at[i] *= 1 + 0x1p-11f;
    }
    return split;
  }
};

// The same four reals as high + low in FP16, which take the 16 bytes of a pack.
template <class T> struct SplitHalves {
  HalfPair high[2], low[2];

  // FP16 ends at 65,504, and a low part loses bits where |x| is under 1/4.
  static __forceinline__ SplitHalves of(const Reals<T>& x) {
    SplitHalves split;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const HalfPair high = split.high[i] = HalfPair::nearest(x.at[2 * i], x.at[2 * i + 1]);
      split.low[i] = HalfPair::nearest(x.at[2 * i] - high[0], x.at[2 * i + 1] - high[1]);
    }
    return split;
  }

  __forceinline__ Pack<T> as_pack() const { return __builtin_bit_cast(Pack<T>, *this); }
  static __forceinline__ SplitHalves in(const Pack<T>& pack) {
    const auto x = __builtin_bit_cast(SplitHalves, pack);
    return {{detached(x.high[0]), detached(x.high[1])}, {detached(x.low[0]), detached(x.low[1])}};
  }

  // As in Reals, for the conjugate of these numbers.
  __forceinline__ SplitHalves for_part(bool imaginary) const {
    return imaginary ? SplitHalves{{-high[1], high[0]}, {-low[1], low[0]}} : *this;
  }
};

// A warp's ROWS x COLS part of a product. at[i][2j + e] pairs line i of A's slot g with line j of
// B's slot 2t + e.
template <class T, int ROWS, int COLS> struct Accumulator {
  static constexpr int kM = ROWS / 8, kN = COLS / 8, kParts = kIsComplex<T> ? 2 : 1;
  T at[kM][2 * kN] = {};

  // A lane's part of half a strip of both operands, for the tensor engines.
  struct Fragments {
    Pack<T> a[kM], b[kN];

    template <class A, class B>
    __forceinline__ void load(const A& a_lines, const B& b_lines, int half) {
      const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
      a_lines.load(a, g, t, half);
      b_lines.load(b, g, t, half);
    }

    // The same in PARTS calls. B comes first, since every band needs it.
    template <int PARTS, class A, class B>
    __forceinline__ void load(const A& a_lines, const B& b_lines, int half, int part) {
      const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
      const int begin = (kM + kN) * part / PARTS, end = (kM + kN) * (part + 1) / PARTS;
      b_lines.load(b, g, t, half, begin, end);
      a_lines.load(a, g, t, half, begin - kN, end - kN);
    }
  };

  // Only the bands of 16 rows from `begin` up to `end`.
  template <Engine ENGINE>
  __forceinline__ void multiply(const Fragments& lines, bool conjugate, int begin = 0,
                                int end = kM / 2) {
    if constexpr (ENGINE == Engine::fp64) {
      multiply_fp64(lines.a, lines.b, conjugate, begin, end);
    } else if constexpr (ENGINE == Engine::fp16) {
      multiply_fp16(lines.a, lines.b, begin, end);
    } else {
      multiply_tf32(lines.a, lines.b, conjugate, begin, end);
    }
  }

  // Adds A B^T, or A B^H if `conjugate`. The FP16 engine always conjugates.
  template <Engine ENGINE, class A, class B>
  __forceinline__ void multiply(const A& a, const B& b, bool conjugate) {
    if constexpr (ENGINE == Engine::fma) {
      const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll 1
      for (int pair = 0; pair < 4; ++pair) {
        multiply_fma(a, b, g, t, pair, 0, conjugate);
        multiply_fma(a, b, g, t, pair, 1, conjugate);
      }
    } else {
      // Unrolled, the largest TF32 tiles would load both halves at once and spill.
#pragma unroll(ENGINE != Engine::fp64 && sizeof(at) >= 256 ? 1 : 2)
      for (int half = 0; half < 2; ++half) {
        // Free in a converged warp, and keeps these loads from crowding the first half's registers.
        if (ENGINE == Engine::fp64 && half) __syncwarp();
        Fragments lines;
        lines.load(a, b, half);
        multiply<ENGINE>(lines, conjugate);
      }
    }
  }

  // Calls visit(row, col, pack) for this lane's entries, in packs of neighbouring columns.
  template <class A, class B, class Visit> __forceinline__ void for_each_pack(Visit visit) const {
    constexpr int a_run = A::template kRun<kM>, b_run = B::template kRun<kN>;
    constexpr int width = smaller(2 * b_run, kPack<T>);
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll
    for (int i = 0; i < kM; ++i) {
#pragma unroll
      for (int j = 0; j < kN; j += b_run) {
#pragma unroll
        for (int first = 0; first < 2 * b_run; first += width) {
          Pack<T, width> pack;
#pragma unroll
          for (int c = first; c < first + width; ++c) {
            pack.at[c - first] = at[i][2 * (j + c % b_run) + c / b_run];
          }
          visit((i / a_run * 8 + g) * a_run + i % a_run, 8 * j + 2 * t * b_run + first, pack);
        }
      }
    }
  }

  // Adds these sums to those of `total` from `first_row` on, and starts again from zero.
  template <class Total> __forceinline__ void move_into(Total& total, int first_row = 0) {
#pragma unroll
    for (int i = 0; i < kM; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * kN; ++j) {
        T& sum = total.at[first_row / 8 + i][j];
        sum = sum + at[i][j];
        at[i][j] = {};
      }
    }
  }

private:
  // Register r of the 16 x 8 mma tile that starts at line i of A and line j of B.
  __forceinline__ Real<T>& fragment(int i, int j, int r, bool imaginary) {
    T& entry = at[i + r / 2][2 * j + r % 2];
    if constexpr (kIsComplex<T>) {
      return imaginary ? entry.im : entry.re;
    } else {
      return entry;
    }
  }

  template <class A, class B>
  __forceinline__ void multiply_fma(const A& a, const B& b, int g, int t, int pair, int half,
                                    bool conjugate) {
    Pack<T> a_lines[kM];
    a.load(a_lines, g, pair, half);
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      Pack<T> b_lines[kN];
      b.load(b_lines, 2 * t + e, pair, half);
#pragma unroll
      for (int k = 0; k < kPack<T>; ++k) {
#pragma unroll
        for (int j = 0; j < kN; ++j) {
          const T factor = conj_if(b_lines[j].at[k], conjugate);
#pragma unroll
          for (int i = 0; i < kM; ++i) {
            at[i][2 * j + e] = mul_add(a_lines[i].at[k], factor, at[i][2 * j + e]);
          }
        }
      }
    }
  }

  __forceinline__ void multiply_fp64(const Pack<T> (&a)[kM], const Pack<T> (&b)[kN], bool conjugate,
                                     int begin, int end) {
#pragma unroll
    for (int k = 0; k < 2; ++k) {
#pragma unroll
      for (int i = 0; i < kM; i += 2) {
        if (i < 2 * begin || i >= 2 * end) continue;
        const double upper = detached(Reals<T>::of(a[i], false).at[k]);
        const double lower = detached(Reals<T>::of(a[i + 1], false).at[k]);
#pragma unroll
        for (int tile = 0; tile < kN * kParts; ++tile) {
          const int j = tile / kParts, part = tile % kParts;
          double d[4];
#pragma unroll
          for (int r = 0; r < 4; ++r) d[r] = fragment(i, j, r, part);
          mma(d, upper, lower, Reals<T>::of(b[j], conjugate).for_part(part).at[k]);
#pragma unroll
          for (int r = 0; r < 4; ++r) fragment(i, j, r, part) = d[r];
        }
      }
    }
  }

  // Tensor cores truncate when they add. So each sum starts from zero, takes the small terms
  // first, and after 16 real products is added to the accumulator with proper rounding.
  __forceinline__ void multiply_tf32(const Pack<T> (&a)[kM], const Pack<T> (&b)[kN], bool conjugate,
                                     int begin, int end) {
    Split<T> right[kN];
#pragma unroll
    for (int j = 0; j < kN; ++j) right[j] = Split<T>::of(Reals<T>::of(b[j], conjugate), true);
#pragma unroll
    for (int i = 0; i < kM; i += 2) {
      if (i < 2 * begin || i >= 2 * end) continue;
      const auto top = Split<T>::of(Reals<T>::of(a[i], false), false);
      const auto bottom = Split<T>::of(Reals<T>::of(a[i + 1], false), false);
      float d[kN * kParts][4] = {};
#pragma unroll
      for (int step = 0; step < 6; ++step) {
        const int term = step / 2, k = 2 * (step % 2); // low high, high low, high high
        const Reals<T> x = term == 0 ? top.low : top.high, y = term == 0 ? bottom.low : bottom.high;
#pragma unroll
        for (int tile = 0; tile < kN * kParts; ++tile) {
          const Split<T>& line = right[tile / kParts];
          const Reals<T> z = (term == 1 ? line.low : line.high).for_part(tile % kParts);
          mma(d[tile], x.at[k], y.at[k], x.at[k + 1], y.at[k + 1], z.at[k], z.at[k + 1]);
        }
      }
      add_tiles(i, d);
    }
  }

  // The same sums, in half the mma.
  __forceinline__ void multiply_fp16(const Pack<T> (&a)[kM], const Pack<T> (&b)[kN], int begin,
                                     int end) {
    SplitHalves<T> right[kN];
#pragma unroll
    for (int j = 0; j < kN; ++j) right[j] = SplitHalves<T>::in(b[j]);
#pragma unroll
    for (int i = 0; i < kM; i += 2) {
      if (i < 2 * begin || i >= 2 * end) continue;
      const auto top = SplitHalves<T>::in(a[i]), bottom = SplitHalves<T>::in(a[i + 1]);
      float d[kN * kParts][4] = {};
#pragma unroll
      for (int term = 0; term < 3; ++term) {
        const auto &x = term == 0 ? top.low : top.high, &y = term == 0 ? bottom.low : bottom.high;
#pragma unroll
        for (int tile = 0; tile < kN * kParts; ++tile) {
          const auto line = right[tile / kParts].for_part(tile % kParts);
          const auto& z = term == 1 ? line.low : line.high;
          mma(d[tile], x[0], y[0], x[1], y[1], z[0], z[1]);
        }
      }
      add_tiles(i, d);
    }
  }

  // Adds the mma tiles that start at line i of A.
  __forceinline__ void add_tiles(int i, const float (&d)[kN * kParts][4]) {
#pragma unroll
    for (int tile = 0; tile < kN * kParts; ++tile) {
#pragma unroll
      for (int r = 0; r < 4; ++r) fragment(i, tile / kParts, r, tile % kParts) += d[tile][r];
    }
  }
};

template <class T, int N> __forceinline__ void subtract_pack(T* from, const Pack<T, N>& values) {
  Pack<T, N> pack = pack_at<N>(from);
#pragma unroll
  for (int i = 0; i < N; ++i) pack.at[i] = pack.at[i] - values.at[i];
  pack_at<N>(from) = pack;
}
