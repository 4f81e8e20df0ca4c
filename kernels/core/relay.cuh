// Elimination of a panel too tall for one block, in place, by dataflow.
//
// Each step needs a reduction over a whole column, and a grid-wide barrier could deadlock. So a
// block serves for one step only. There is one for each slab of rows, which applies step j - 1 and
// reports on column j, and then a chief, which turns the reports into step j. Between steps the
// panel waits in L2. Each slab is a chain on the board, and so are a matrix's chiefs.
#pragma once
#include "core/columns.cuh"
#include "core/sync.cuh"

template <class T, class Shape> struct Relay {
  static constexpr int kRows = Shape::kRows, kThreads = Shape::kThreads;
  struct Shared {
    T slab[Shape::kCols * (kRows + 1)];
    unsigned ticket, ready;
  };

  Shared& shared;
  unsigned matrix, *chains;
  int slabs, slab, step;

  __forceinline__ Relay(Shared& shared, Board* board, const Batch& batch, int m)
      : shared(shared), slabs(ceil_div(m, kRows)) {
    const unsigned ticket = take_ticket(board, shared.ticket), turn = ticket / (slabs + 1);
    slab = ticket % (slabs + 1), matrix = turn % batch.count, step = turn / batch.count;
    chains = board->finished + matrix * (slabs + 1);
  }

  __forceinline__ int top() const { return slab * kRows; }
  __forceinline__ Columns<T> columns() const { return {shared.slab, kRows + 1}; }

  // apply(j, rows) and report(j, rows) find the slab's columns from j on in columns(). decide(j)
  // may read the panel, and write its columns before j.
  template <class Apply, class Report, class Decide>
  __forceinline__ void run(const Window<T>& panel, Apply apply, Report report, Decide decide) {
    if (slab == slabs) {
      if (step == panel.cols) return;
      for (int other = threadIdx.x; other < slabs; other += kThreads) poll(chains + other, step);
      __syncthreads(); // Every slab's report is visible to the block.
      decide(step);
    } else {
      const int left = max(step - 1, 0);
      const Window<T> part = panel.part(top(), left, kRows, panel.cols);
      if (step) wait_for(chains + slab, chains + slab, left, shared.ready);
      columns().from(left).template load<kThreads>(part);
      if (step && threadIdx.x == 0) poll(chains + slabs, left);
      finish_loads<kThreads>(); // The chief's decision is visible too.
      if (step) {
        apply(left, part.rows);
        __syncthreads(); // The slab is up to date.
        columns().from(left).template store<kThreads>(part, Triangle::whole());
      }
      if (step < panel.cols) report(step, part.rows);
    }
    publish(chains + slab, step + 1);
  }
};
