// Elimination of a panel too tall for one block, in place, by dataflow.
//
// Each step needs a reduction over a whole column, and a grid-wide barrier could deadlock. So a
// block serves for one step only. There is one for each slab of ROWS rows, which applies step j - 1
// and finds its partial results for column j, and then a reducing block, which combines them into
// step j. Between steps the panel waits in L2. Each slab has a progress counter, and a matrix's
// reducing blocks share one.
#pragma once
#include "core/columns.cuh"
#include "core/sync.cuh"

template <class T, int ROWS, int COLS, int THREADS> struct MultiBlockPanel {
  struct Shared {
    T slab[COLS * (ROWS + 1)];
    unsigned ticket, ready;
  };

  Shared& shared;
  unsigned matrix, *progress;
  int slabs, slab, step;

  __forceinline__ MultiBlockPanel(Shared& shared, Flags* flags, const Batch<T>& batch)
      : shared(shared), slabs(ceil_div(batch.rows, ROWS)) {
    const unsigned ticket = take_ticket(flags, shared.ticket), turn = ticket / (slabs + 1);
    slab = ticket % (slabs + 1), matrix = turn % batch.count, step = turn / batch.count;
    progress = flags->progress + matrix * (slabs + 1);
  }

  __forceinline__ int top() const { return slab * ROWS; }
  __forceinline__ Columns<T> columns() const { return {shared.slab, ROWS + 1}; }

  // apply(j, rows) and partial(j, rows) find the slab's columns from j on in columns(). reduce(j)
  // may read the panel, and write its columns before j.
  template <class Apply, class Partial, class Reduce>
  __forceinline__ void run(const Window<T>& panel, Apply apply, Partial partial, Reduce reduce) {
    if (slab == slabs) {
      if (step == panel.cols) return;
      for (int other = threadIdx.x; other < slabs; other += THREADS) poll(progress + other, step);
      __syncthreads(); // Every slab's partial results are visible to the block.
      reduce(step);
    } else {
      const int left = max(step - 1, 0);
      const Window<T> part = panel.part(top(), left, ROWS, panel.cols);
      if (step) wait_for(progress + slab, progress + slab, left, shared.ready);
      columns().from(left).template load<THREADS>(part);
      if (step && threadIdx.x == 0) poll(progress + slabs, left);
      finish_loads<THREADS>(); // The reducing block's result is visible too.
      if (step) {
        apply(left, part.rows);
        __syncthreads(); // The slab is up to date.
        columns().from(left).template store<THREADS>(part, Triangle::whole());
      }
      if (step < panel.cols) partial(step, part.rows);
    }
    publish(progress + slab, step + 1);
  }
};
