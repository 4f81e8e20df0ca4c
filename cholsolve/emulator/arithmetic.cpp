// Instructions in which each lane works on its own registers.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "machine.h"

namespace {

// The card gives every float32 NaN that it computes the same bits, and code can depend on them.
template <class T> T canonical(T x) {
  if constexpr (std::is_same_v<T, float>) return x != x ? from_bits<float>(0x7fffffff) : x;
  return x;
}

template <class Function, class... Sources> struct Lanewise {
  template <size_t... I>
  static void run(Warp& warp, const Instruction& instruction, Mask mask,
                  std::index_sequence<I...>) {
    const u64* sources[] = {warp[instruction.operand[I + 1]]...};
    warp.assign(instruction.operand[0], mask,
                [&](int lane) { return Function{}(from_bits<Sources>(sources[I][lane])...); });
  }
};

// Defines `name` as `function` of operands of the types Sources.
template <class... Sources, class Function>
void define(Opcodes& opcodes, const std::string& name, Function) {
  opcodes.add(name, [](Warp& warp, const Instruction& instruction, Mask mask) {
    Lanewise<Function, Sources...>::run(warp, instruction, mask,
                                        std::index_sequence_for<Sources...>{});
  });
}

template <class T> void define_order(Opcodes& o, const std::string& type) {
  define<T, T>(o, "setp.eq" + type, std::equal_to<T>{});
  define<T, T>(o, "setp.ne" + type, [](T a, T b) { return a < b || a > b; });
  define<T, T>(o, "setp.lt" + type, std::less<T>{});
  define<T, T>(o, "setp.le" + type, std::less_equal<T>{});
  define<T, T>(o, "setp.gt" + type, std::greater<T>{});
  define<T, T>(o, "setp.ge" + type, std::greater_equal<T>{});
  // A NaN loses to a number.
  define<T, T>(o, "min" + type, [](T a, T b) { return a < b || b != b ? a : b; });
  define<T, T>(o, "max" + type, [](T a, T b) { return a > b || b != b ? a : b; });
}

template <class T, class Wide> void define_integer(Opcodes& o, const std::string& type) {
  constexpr u32 bits = 8 * sizeof(T);
  define_order<T>(o, type);
  define<T, T>(o, "mul.hi" + type, [](T a, T b) { return T(Wide(a) * b >> bits); });
  define<T, T>(o, "div" + type, [](T a, T b) { return b ? T(Wide(a) / b) : T(-1); });
  define<T, T>(o, "rem" + type, [](T a, T b) { return b ? T(Wide(a) % b) : T(-1); });
  define<T, u32>(o, "shr" + type, [](T a, u32 n) { return T(Wide(a) >> std::min(n, +bits)); });
  define<T>(o, "abs" + type, [](T a) { return T(a < 0 ? -u64(a) : a); });
  // `extend` stands for cvt between integers, given the narrower of its two types.
  define<T>(o, "extend" + type, [](T a) { return a; });
  define<T>(o, "cvt.f32" + type, [](T a) { return float(a); });
  define<T>(o, "cvt.f64" + type, [](T a) { return double(a); });
  define<T, T>(o, "mul.wide" + type, [](T a, T b) { return u64(a) * u64(b); });
  define<T, T, u64>(o, "mad.wide" + type, [](T a, T b, u64 c) { return u64(a) * u64(b) + c; });
  define<T, u32, u32>(o, "bfe" + type, [](T a, u32 at, u32 length) {
    const u32 unused = bits - std::min(length, bits - std::min(at, +bits));
    return unused == bits ? T(0) : T(T(u64(a >> at) << unused) >> unused);
  });
}

template <class T> void define_float(Opcodes& o, const std::string& type) {
  define_order<T>(o, type);
  define<T, T>(o, "setp.equ" + type, [](T a, T b) { return !(a < b || a > b); });
  define<T, T>(o, "setp.neu" + type, std::not_equal_to<T>{});
  define<T, T>(o, "setp.ltu" + type, [](T a, T b) { return !(a >= b); });
  define<T, T>(o, "setp.leu" + type, [](T a, T b) { return !(a > b); });
  define<T, T>(o, "setp.gtu" + type, [](T a, T b) { return !(a <= b); });
  define<T, T>(o, "setp.geu" + type, [](T a, T b) { return !(a < b); });
  define<T, T>(o, "setp.nan" + type, [](T a, T b) { return a != a || b != b; });
  define<T, T>(o, "setp.num" + type, [](T a, T b) { return a == a && b == b; });
  define<T, T>(o, "add" + type, [](T a, T b) { return canonical(a + b); });
  define<T, T>(o, "sub" + type, [](T a, T b) { return canonical(a - b); });
  define<T, T>(o, "mul" + type, [](T a, T b) { return canonical(a * b); });
  define<T, T>(o, "div" + type, [](T a, T b) { return canonical(a / b); });
  define<T, T, T>(o, "fma" + type, [](T a, T b, T c) { return canonical(std::fma(a, b, c)); });
  define<T>(o, "rcp" + type, [](T a) { return canonical(1 / a); });
  define<T>(o, "sqrt" + type, [](T a) { return canonical(std::sqrt(a)); });
  define<T>(o, "neg" + type, [](T a) { return -a; });
  define<T>(o, "abs" + type, [](T a) { return std::fabs(a); });
}

template <class Half> void unpack(Warp& warp, const Instruction& instruction, Mask mask) {
  const Register whole = warp.registers[instruction.operand[2]];
  for (int half = 0; half < 2; ++half) {
    warp.assign(instruction.operand[half], mask,
                [&](int lane) { return Half(whole.lane[lane] >> 8 * sizeof(Half) * half); });
  }
}

// The low bits of these results depend only on the low bits of the operands, so one 64-bit form
// serves every width, and predicates too.
void define_bits(Opcodes& o) {
  define<u64>(o, "mov", [](u64 a) { return a; });
  define<u64>(o, "not", std::bit_not<u64>{});
  define<u64>(o, "neg", std::negate<u64>{});
  define<u64, u64>(o, "and", std::bit_and<u64>{});
  define<u64, u64>(o, "or", std::bit_or<u64>{});
  define<u64, u64>(o, "xor", std::bit_xor<u64>{});
  define<u64, u64>(o, "add", std::plus<u64>{});
  define<u64, u64>(o, "sub", std::minus<u64>{});
  define<u64, u64>(o, "mul.lo", std::multiplies<u64>{});
  define<u64, u64, u64>(o, "mad.lo", [](u64 a, u64 b, u64 c) { return a * b + c; });
  define<u64, u32>(o, "shl", [](u64 a, u32 n) { return n < 64 ? a << n : 0; });
  define<u64, u64, bool>(o, "selp", [](u64 a, u64 b, bool first) { return first ? a : b; });
  define<u64, u64, u8, u8>(o, "bfi", [](u64 a, u64 b, u8 at, u8 length) {
    const u64 field = at > 63 ? 0 : (length > 63 ? ~0ull : (1ull << length) - 1) << at;
    return (b & ~field) | (a << at % 64 & field);
  });

  define<u32, u32>(o, "pack.b64", [](u32 low, u32 high) { return u64(high) << 32 | low; });
  define<u16, u16>(o, "pack.b32", [](u16 low, u16 high) { return u32(high) << 16 | low; });
  o.add("unpack.b64", unpack<u32>);
  o.add("unpack.b32", unpack<u16>);
  define<u32, u32, u32>(o, "shf.l.wrap.u32", [](u32 low, u32 high, u32 n) {
    return u32((u64(high) << 32 | low) << n % 32 >> 32);
  });
  // Each of four nibbles picks a byte, or with its highest bit that byte's sign.
  define<u32, u32, u32>(o, "prmt.u32", [](u32 low, u32 high, u32 picks) {
    u32 picked = 0;
    for (int i = 0; i < 4; ++i, picks >>= 4) {
      const int8_t byte = (u64(high) << 32 | low) >> 8 * (picks & 7);
      picked |= u32(u8(picks & 8 ? byte >> 7 : byte)) << 8 * i;
    }
    return picked;
  });
  define<u64>(o, "clz.u64", [](u64 a) { return a ? __builtin_clzll(a) : 64; });
  define<u32>(o, "popc.u32", [](u32 a) { return __builtin_popcount(a); });
  define<u32>(o, "clz.u32", [](u32 a) { return a ? __builtin_clz(a) : 32; });
  define<u32>(o, "bfind.shiftamt.u32", [](u32 a) { return a ? __builtin_clz(a) : -1; });
  define<u32>(o, "brev.u32", [](u32 a) {
    u32 reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed |= (a >> bit & 1) << (31 - bit);
    return reversed;
  });
}

// Off by one unit in the last of `kept` bits, up or down as the operand's bits decide, so that
// nothing can lean on an estimate being better than documented.
template <class T> T estimate(double exact, u64 operand, int kept) {
  const u64 unit = 1ull << (std::numeric_limits<T>::digits - 1 - kept);
  const u64 bits = to_bits(T(exact)) & -unit;
  if (!std::isnormal(exact)) return canonical(T(exact));
  return from_bits<T>(__builtin_parityll(operand) ? bits + unit : bits - unit);
}

double flushed_high_word(u64 bits) {
  const double high = from_bits<double>(bits >> 32 << 32);
  return std::fpclassify(high) == FP_SUBNORMAL ? 0 * high : high;
}

// The nearest FP16 number, or the even one of two.
u32 to_fp16(float x) {
  const u32 sign = to_bits(x) >> 16 & 0x8000, size = to_bits(std::fabs(x));
  if (x != x) return 0x7fff;
  if (std::fabs(x) < 0x1p-14f) return sign | u32(std::nearbyint(std::fabs(x) * 0x1p24f));
  return sign | std::min((size + 0xfff + (size >> 13 & 1) - (112u << 23)) >> 13, 0x7c00u);
}

} // namespace

void add_arithmetic(Opcodes& o) {
  define_bits(o);
  define_integer<u16, u32>(o, ".u16");
  define_integer<u32, u64>(o, ".u32");
  define_integer<u64, unsigned __int128>(o, ".u64");
  define_integer<int16_t, int32_t>(o, ".s16");
  define_integer<int32_t, int64_t>(o, ".s32");
  define_integer<int64_t, __int128>(o, ".s64");
  define<u8>(o, "extend.u8", [](u8 a) { return a; });
  define<int8_t>(o, "extend.s8", [](int8_t a) { return a; });
  define<int32_t, int32_t>(o, "min.relu.s32",
                           [](int32_t a, int32_t b) { return std::max(0, std::min(a, b)); });
  define<int32_t, int32_t>(o, "max.relu.s32",
                           [](int32_t a, int32_t b) { return std::max(0, std::max(a, b)); });
  define_float<float>(o, ".f32");
  define_float<double>(o, ".f64");
  define<float>(o, "cvt.f64.f32", [](float a) { return double(a); });
  define<double>(o, "cvt.f32.f64", [](double a) { return float(a); });
  define<double>(o, "cvt.rzi.s32.f64", [](double a) {
    return a != a ? INT32_MIN : int32_t(std::clamp<double>(a, INT32_MIN, INT32_MAX));
  });
  define<u32>(o, "cvt.tf32.f32", [](u32 a) {
    const bool nan = (a & 0x7fffffff) > 0x7f800000;
    return (nan ? 0x7fffffff : a + 0xfff + (a >> 13 & 1)) & 0xffffe000;
  });
  define<float, float>(o, "cvt.f16x2.f32",
                       [](float high, float low) { return to_fp16(high) << 16 | to_fp16(low); });
  define<float>(o, "cvt.f16.f32", [](float a) { return u16(to_fp16(a)); });
  define<u16>(o, "cvt.f32.f16", [](u16 a) { return canonical(from_fp16(a)); });
  define<float>(o, "rsqrt.approx.f32",
                [](float a) { return estimate<float>(1 / std::sqrt(double(a)), to_bits(a), 23); });
  // These read and write only the high word, and flush subnormals.
  define<u64>(o, "rcp.approx.ftz.f64",
              [](u64 a) { return estimate<double>(1 / flushed_high_word(a), a >> 32, 20); });
  define<u64>(o, "rsqrt.approx.ftz.f64", [](u64 a) {
    return estimate<double>(1 / std::sqrt(flushed_high_word(a)), a >> 32, 20);
  });
}
