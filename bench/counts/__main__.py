"""Prints every count, and fails if a budget is missed."""

import sys

from bench.counts import cholesky, eigh, gemm, lu, overheads, qr, svd
from bench.counts.block_kernels import block_kernels
from bench.counts.counters import report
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


if __name__ == "__main__":
    interpreter()
    sys.exit(report(MEASURES))
