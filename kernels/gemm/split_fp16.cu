// Writes each row of A as a power of two in `scales` times two FP16 terms, for gemm_fp16.cu. Each
// pack of a row becomes SplitHalves, at the same place in `terms`. A has whole packs of columns.
//
// A block takes 8 rows, and a warp 4 packs of each at a time, which are whole sectors in either
// layout. Inf or NaN spoils only its own row.
#include "core/multiply.cuh"
#include "core/scaling.cuh"

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    split_fp16(Batch<const T> a_batch, Batch<T> terms_batch, Batch<float> scales) {
  constexpr int height = 8, warps = kBlockThreads / 32, step = 4 * warps * kPack<T>;
  declare_tasks<1, height>();
  auto& largest_of = shared_memory<float[warps][height]>();
  const unsigned bands = ceil_div(a_batch.rows, height), matrix = blockIdx.x / bands;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int row = blockIdx.x % bands * height + lane / 4, first = (4 * warp + lane % 4) * kPack<T>;
  const int end = row < a_batch.rows ? a_batch.cols : 0;
  const Window<const T> a = a_batch[matrix];
  const auto load = [&](int col) {
    if (a.packed & kAlongRows) return pack_at<kPack<T>>(&a.at(row, col));
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < kPack<T>; ++i) pack.at[i] = a.at(row, col + i);
    return pack;
  };

  float largest = 0;
#pragma unroll 4
  for (int col = first; col < end; col += step) {
    const Pack<T> pack = load(col);
#pragma unroll
    for (int i = 0; i < kPack<T>; ++i) largest = fmaxf(largest, magnitude(pack.at[i]));
  }
  largest = fmaxf(largest, shuffle<32>(largest, lane ^ 1));
  largest = fmaxf(largest, shuffle<32>(largest, lane ^ 2));
  if (lane % 4 == 0) largest_of[warp][lane / 4] = largest;
  __syncthreads(); // Every warp has handed in its part of the rows.
#pragma unroll
  for (int other = 0; other < warps; ++other) largest = fmaxf(largest, largest_of[other][lane / 4]);

  // The largest entry goes to [2^14, 2^15), as high as it can, so that few low terms underflow.
  const int exponent = clamp_exponent<float>(exponent_of(largest) - 14);
  if (first == 0 && end > 0) scales[matrix].at(row, 0) = power_of_two<float>(exponent);
  const Window<T> terms = terms_batch[matrix];
#pragma unroll 4
  for (int col = first; col < end; col += step) {
    Reals<T> x = Reals<T>::of(load(col), false);
#pragma unroll
    for (float& part : x.at) part *= power_of_two<float>(-exponent);
    const Pack<T> pack = SplitHalves<T>::of(x).as_pack();
    if (terms.packed & kAlongRows) {
      store_piece(pack_at<kPack<T>>(&terms.at(row, col)), pack);
    } else {
#pragma unroll
      for (int i = 0; i < kPack<T>; ++i) terms.at(row, col + i) = pack.at[i];
    }
  }
}
