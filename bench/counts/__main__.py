"""Prints every count, and fails if a budget is missed."""

import sys
from collections.abc import Callable, Iterable

from bench.counts import cholesky, eigh, gemm, lu, overheads, qr, svd
from bench.counts.block_kernels import block_kernels
from bench.counts.counters import Count
from bench.counts.small_kernels import small_kernels
from bench.counts.small_lu_qr import small_lu_and_qr
from cholsolve.emulator.library import interpreter

MEASURES = (
    overheads.local_memory,
    cholesky.launches,
    cholesky.global_bytes,
    cholesky.bank_conflicts,
    cholesky.fused_solve,
    small_kernels,
    block_kernels,
    cholesky.multiply_adds,
    cholesky.critical_path,
    gemm.bank_conflicts,
    gemm.main_loops,
    gemm.deep_products,
    small_lu_and_qr,
    lu.large_lu,
    qr.large_qr,
    eigh.eigensolver,
    svd.small_svds,
    overheads.host_time,
    overheads.first_use,
)


def main(measures: Iterable[Callable[[], Iterable[Count]]] = MEASURES) -> int:
    interpreter()
    print(f"{'Count, at its worst':<62}{'figure':>8}  {'budget':<14}case")
    misses = 0
    for measure in measures:
        for count in measure():
            print(count, flush=True)
            misses += not count.holds
    print(f"{misses} budgets missed" if misses else "Every budget holds")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
