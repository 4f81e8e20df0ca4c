// A row of the tuning table, as a template argument. Mirrors Config in cholsolve/tuning.
#pragma once

enum class Engine {
  fma,
  fp64,        // FP64 tensor cores.
  tf32,        // Three TF32 products; only for operands of moderate size, as in Cholesky.
  guarded_tf32 // tf32 for the stages whose operands allow it, fma for the others.
};

// A ROWS x COLS tile, or the largest order of a small kernel, for a block of WARPS_DOWN x
// WARPS_ACROSS warps. BLOCKS of them should fit a multiprocessor, which caps the registers.
template <int ROWS, int COLS, int WARPS_DOWN, int WARPS_ACROSS, int STAGES, int BLOCKS,
          Engine ENGINE>
struct Tiling {
  static constexpr int kRows = ROWS, kCols = COLS, kStages = STAGES, kBlocks = BLOCKS;
  static constexpr int kWarps = WARPS_DOWN * WARPS_ACROSS, kThreads = 32 * kWarps;
  static constexpr int kWarpRows = ROWS / WARPS_DOWN, kWarpCols = COLS / WARPS_ACROSS;
  static constexpr int kWarpsAcross = WARPS_ACROSS;
  static constexpr Engine kEngine = ENGINE;
};
