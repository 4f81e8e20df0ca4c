// Copies matrices of any supported dtype to dtype T, a thread for each entry.
//
// Strides are in bytes, and either side may be misaligned for its dtype: entries move as words
// when `in_words`, and otherwise as bytes. `kind` and `size` are the source's, as NumPy has them.
#include "core/grid.cuh"

// Pivots are converted too. One that no matrix could have becomes -1.
using int32 = int;
template <class T> constexpr bool kIsIndex = false;
template <> constexpr bool kIsIndex<int32> = true;

// Up to 16 bytes, little-endian.
struct Bits {
  unsigned long long half[2];
};

template <class Unit> __forceinline__ Bits read_bits(const char* from, int size) {
  Bits bits{};
#pragma unroll
  for (int at = 0; at < 16; at += sizeof(Unit)) {
    if (at < size) {
      const unsigned long long unit = *reinterpret_cast<const Unit*>(from + at);
      bits.half[at / 8] |= unit << (at % 8 * 8);
    }
  }
  return bits;
}

template <class Unit, int SIZE> __forceinline__ void write_bits(char* to, Bits bits) {
#pragma unroll
  for (int at = 0; at < SIZE; at += sizeof(Unit)) {
    *reinterpret_cast<Unit*>(to + at) = bits.half[at / 8] >> (at % 8 * 8);
  }
}

// Promotion never narrows, so going through complex128 rounds at most once.
__forceinline__ complex128 decode(Bits bits, int kind, int size) {
  const unsigned long long low = bits.half[0];
  const int unused = 64 - 8 * min(size, 8);
  if (kind == 'b') return {double(low != 0)};
  if (kind == 'u') return {double(low)};
  if (kind == 'i') return {double(static_cast<long long>(low << unused) >> unused)};
  if (size == (kind == 'c' ? 8 : 4)) return {__uint_as_float(low), __uint_as_float(low >> 32)};
  return {__longlong_as_double(low), __longlong_as_double(bits.half[1])};
}

template <class T> __forceinline__ Bits encode(complex128 x) {
  using Half = unsigned long long;
  if constexpr (kIsIndex<T>) {
    return {{x.re >= 0 && x.re < 0x1p31 ? Half(int(x.re)) : ~Half(0)}};
  } else if constexpr (sizeof(Real<T>) == 4) {
    return {{__float_as_uint(x.re) | Half(__float_as_uint(x.im)) << 32}};
  } else {
    return {{Half(__double_as_longlong(x.re)), Half(__double_as_longlong(x.im))}};
  }
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    convert(Batch<const char> from_batch, Batch<char> to_batch, int kind, int size, int in_words) {
  const auto [matrix, row, col] = Entry::of_thread(to_batch.rows, to_batch.cols);
  if (matrix >= from_batch.count) return;
  const char* from = &from_batch[matrix].at(row, col);
  char* to = &to_batch[matrix].at(row, col);

  const Bits source =
      in_words ? read_bits<unsigned>(from, size) : read_bits<unsigned char>(from, size);
  const Bits result = encode<T>(decode(source, kind, size));
  if (in_words) {
    write_bits<unsigned, sizeof(T)>(to, result);
  } else {
    write_bits<unsigned char, sizeof(T)>(to, result);
  }
}
