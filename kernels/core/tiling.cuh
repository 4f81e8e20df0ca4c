// The configuration of a kernel that multiplies tiles. Tiled in cholsolve/tuning/config.py gives
// it.
#pragma once

enum class Engine {
  fma,
  fp64,         // FP64 tensor cores.
  tf32,         // Three TF32 products; only for operands of moderate size, as in Cholesky.
  guarded_tf32, // tf32 for the stages whose operands allow it, fma for the others.
  fp16          // Three FP16 products, of operands whose packs already hold SplitHalves.
};

// A ROWS x COLS tile for a block of WARPS_DOWN x WARPS_ACROSS warps, behind a pipeline of STAGES.
// BLOCKS should fit a multiprocessor, which caps the registers. Each SLICE of K is summed from
// zero.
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
