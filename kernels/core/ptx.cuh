// Every line of inline PTX in the project.
#pragma once

// The block's dynamic shared memory as an S. The comment left in the PTX tells the launcher how
// many bytes to ask for, so that the size is computed in one language only.
template <class S> __forceinline__ S& shared_memory() {
  extern __shared__ __align__(16) unsigned char dynamic_shared[];
  asm volatile("// shared_bytes %0" ::"n"(sizeof(S)));
  return *reinterpret_cast<S*>(dynamic_shared);
}

// In the same way, tells the launcher how to size the grid: a block takes PER_BLOCK tasks, each a
// ROWS x COLS piece of one matrix. A kernel that does not say has a block for each task.
template <int PER_BLOCK, int ROWS = 1, int COLS = 1> __forceinline__ void declare_tasks() {
  asm volatile("// tasks %0 %1 %2" ::"n"(PER_BLOCK), "n"(ROWS), "n"(COLS));
}

// Tells the launcher that all the grid's blocks must be on the card at once.
__forceinline__ void declare_cooperative() { asm volatile("// cooperative"); }

// One matrix's part of the kernel's global workspace: an S with room for `items` Items after it.
// The launcher learns both sizes here.
template <class S, class Item>
__forceinline__ S* workspace(char* data, unsigned matrix, int items) {
  static_assert(sizeof(Item) % alignof(S) == 0, "every matrix's part must be aligned");
  asm volatile("// workspace %0 %1" ::"n"(sizeof(S)), "n"(sizeof(Item)));
  return reinterpret_cast<S*>(data + matrix * (sizeof(S) + items * sizeof(Item)));
}

// Starts a copy from global to shared memory, or a zero fill if not `wanted`. `from` must be a
// valid address either way. Before sm_80 the copy is done at once.
template <class Piece> __forceinline__ void copy_async(Piece* to, const Piece* from, bool wanted) {
#if __CUDA_ARCH__ >= 800
  const unsigned target = __cvta_generic_to_shared(to);
  const size_t source = __cvta_generic_to_global(from);
  const unsigned bytes = wanted ? sizeof(Piece) : 0;
  if constexpr (sizeof(Piece) == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
                 "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(target), "l"(source),
                 "n"(sizeof(Piece)), "r"(bytes)
                 : "memory");
  }
#else
  __builtin_assume(__isGlobal(from));
  Piece piece{};
  if (wanted) piece = *from;
  *to = piece;
#endif
}

// One store of 16 bytes to global memory. In unrolled code the compiler would split it by element.
__forceinline__ void store_global(float* to, const float* x) {
  asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)),
               "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3])
               : "memory");
}
__forceinline__ void store_global(double* to, const double* x) {
  asm volatile("st.global.v2.f64 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(to)), "d"(x[0]),
               "d"(x[1])
               : "memory");
}

// Closes this thread's current group of copies.
__forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but the newest PENDING groups of this thread. Other threads need a barrier too.
template <int PENDING> __forceinline__ void wait_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

__forceinline__ unsigned load_acquire(const unsigned* flag) {
  unsigned value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
               : "=r"(value)
               : "l"(__cvta_generic_to_global(flag))
               : "memory");
  return value;
}

__forceinline__ void store_release(unsigned* flag, unsigned value) {
  asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(__cvta_generic_to_global(flag)),
               "r"(value)
               : "memory");
}

// Sets a word in the host's memory. Any number of threads may, since they all store the same.
__forceinline__ void raise_flag(int* flag) {
  asm volatile("st.volatile.global.u32 [%0], 1;" ::"l"(__cvta_generic_to_global(flag)));
}

// One word of mail (core/resident.cuh), or two. PTX never splits a word, and takes two for separate
// accesses in either order. The comment tells the emulator which round the thread waits for.
template <int WORDS>
__forceinline__ void load_relaxed(unsigned long long* to, const unsigned long long* from,
                                  unsigned round) {
  if constexpr (WORDS == 1) {
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1]; // round %2"
                 : "=l"(to[0])
                 : "l"(__cvta_generic_to_global(from)), "r"(round)
                 : "memory");
  } else {
    asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2]; // round %3"
                 : "=l"(to[0]), "=l"(to[1])
                 : "l"(__cvta_generic_to_global(from)), "r"(round)
                 : "memory");
  }
}

template <int WORDS>
__forceinline__ void store_relaxed(unsigned long long* to, const unsigned long long* from) {
  if constexpr (WORDS == 1) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(__cvta_generic_to_global(to)),
                 "l"(from[0])
                 : "memory");
  } else {
    asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(to)),
                 "l"(from[0]), "l"(from[1])
                 : "memory");
  }
}

// x, as the result of arithmetic that the assembler cannot see through (blocks are
// one-dimensional). An mma operand gathered from two loads is otherwise copied again for every mma
// that uses it.
__forceinline__ double detached(double x) {
  return __hiloint2double(__double2hiint(x) ^ threadIdx.y, __double2loint(x));
}

// The assembler moves no instruction past this one, which only signals to a profiler.
__forceinline__ void keep_order() { asm volatile("pmevent 0;" ::: "memory"); }

// Makes the compiler finish computing x before this point.
template <class T> __forceinline__ void pin(const T*& x) { asm volatile("" : "+l"(x)); }
__forceinline__ void pin(int& x) { asm volatile("" : "+r"(x)); }
__forceinline__ void pin(float& x) { asm volatile("" : "+f"(x)); }
__forceinline__ void pin(double& x) { asm volatile("" : "+d"(x)); }

__forceinline__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// About 22 correct bits.
__forceinline__ float rsqrt_estimate(float x) {
  float y;
  asm("rsqrt.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// About 20 correct bits; a subnormal counts as zero.
__forceinline__ double rsqrt_estimate(double x) {
  double y;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
  return y;
}

// The nearest value with 10 fraction bits. Before sm_90 a NaN may come back as a number.
__forceinline__ float round_to_tf32(float x) {
#if __CUDA_ARCH__ >= 900
  unsigned bits;
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return __uint_as_float(bits);
#else
  return __uint_as_float((__float_as_uint(x) + 0x1000u) & 0xffffe000u);
#endif
}

// Two FP16 numbers in one register.
struct HalfPair {
  unsigned bits;

  static __forceinline__ HalfPair nearest(float first, float second) {
    HalfPair pair;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair.bits) : "f"(second), "f"(first));
#else
    unsigned short low, high;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(low) : "f"(first));
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(high) : "f"(second));
    pair.bits = unsigned(high) << 16 | low;
#endif
    return pair;
  }
  __forceinline__ float operator[](int i) const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(static_cast<unsigned short>(bits >> 16 * i)));
    return x;
  }
  __forceinline__ HalfPair operator-() const { return {bits ^ 0x80008000u}; }
};

__forceinline__ HalfPair detached(HalfPair x) { return {x.bits ^ threadIdx.y}; }

// Each product is D += A B on a 16 x 8 tile. With g = lane / 4 and t = lane % 4, a lane holds
// d = {(g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)}.

// K = 8: a = {(g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4)}, b = {(t, g), (t + 4, g)}.
__forceinline__ void mma(float (&d)[4], float a0, float a1, float a2, float a3, float b0,
                         float b1) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(__float_as_uint(a0)), "r"(__float_as_uint(a1)), "r"(__float_as_uint(a2)),
                 "r"(__float_as_uint(a3)), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
}

// K = 16: the same, with a pair of neighbours in K for each number.
__forceinline__ void mma(float (&d)[4], HalfPair a0, HalfPair a1, HalfPair a2, HalfPair a3,
                         HalfPair b0, HalfPair b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(a0.bits), "r"(a1.bits), "r"(a2.bits), "r"(a3.bits), "r"(b0.bits),
                 "r"(b1.bits));
#else
  const auto add_half = [&](HalfPair top, HalfPair bottom, HalfPair b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(top.bits), "r"(bottom.bits), "r"(b.bits));
  };
  add_half(a0, a1, b0), add_half(a2, a3, b1);
#endif
}

// K = 32: the same, with four signed bytes for each number, the first in the lowest bits.
__forceinline__ void mma_int8(int (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Four matrices of 8 rows of 16 bytes, from shared memory. Lane 8i + r gives the address of row r
// of matrix i, and lane 4g + t gets word t of each one's row g.
__forceinline__ void load_matrices(unsigned (&x)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(unsigned(__cvta_generic_to_shared(row)))
               : "memory");
}

// Each byte becomes eight copies of its highest bit.
__forceinline__ unsigned signs_of_bytes(unsigned x) {
  asm("prmt.b32 %0, %0, 0, 0xba98;" : "+r"(x));
  return x;
}

// K = 4: a = {(g, t), (g + 8, t)}, b = (t, g).
__forceinline__ void mma(double (&d)[4], double a0, double a1, double b) {
#if __CUDA_ARCH__ >= 900
  asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
               "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
               : "d"(a0), "d"(a1), "d"(b));
#else
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+d"(d[0]), "+d"(d[1])
               : "d"(a0), "d"(b));
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+d"(d[2]), "+d"(d[3])
               : "d"(a1), "d"(b));
#endif
}
