"""What the benchmark needs for each operation. A family's file lists its own in `CASES`."""

from collections.abc import Callable

from cholsolve.measure.case import Case, Problem
from cholsolve.measure.cases import (
    cholesky,
    cholesky_backward,
    derived,
    eig,
    eigh,
    gemm,
    lu,
    qr,
    svd,
    trsm,
)
from cholsolve.measure.machine import Machine

CASES: dict[str, Callable[[Machine, Problem], Case]] = dict(
    sorted(
        item
        for family in (cholesky, cholesky_backward, trsm, gemm, lu, qr, eigh, eig, svd, derived)
        for item in family.CASES.items()
    )
)


def prepare(machine: Machine, problem: Problem) -> Case:
    return CASES[problem.op](machine, problem)
