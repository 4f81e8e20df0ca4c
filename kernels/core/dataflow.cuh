// The shared memory of a dataflow task: the stages of its sum, whose place the triangular tiles
// that finish the task then take, and its own tile.
#pragma once
#include "core/occupancy.cuh"

// With TIGHT the task's own tile also lies over the stages, so it can be loaded only after the sum.
template <class Stages, class Own, class Corner, class Rest, bool TIGHT> struct TaskMemory : Rest {
  static constexpr bool kTight = TIGHT;
  // Two where that takes no more room.
  static constexpr int kCorners =
      TIGHT * sizeof(Own) + 2 * sizeof(Corner) <= sizeof(Stages) ? 2 : 1;

  union {
    Stages stages;
    struct {
      union {
        Corner corners[kCorners];
        char clear_of_stages[TIGHT ? 1 : sizeof(Stages)];
      };
      Own own;
    };
  };
};

// It is tight only if BLOCKS would not fit a multiprocessor otherwise. `Rest` has any other
// members.
template <int BLOCKS, class Stages, class Own, class Corner, class Rest>
using DataflowMemory =
    TaskMemory<Stages, Own, Corner, Rest,
               (kBlocksWithRoom<TaskMemory<Stages, Own, Corner, Rest, false>, BLOCKS> < BLOCKS)>;
