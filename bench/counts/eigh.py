"""Budgets of the Hermitian eigensolver, for many tiny matrices and for one large one."""

from collections.abc import Iterator

import numpy as np

import cholsolve
from bench.counts.counters import Count, counted, fortran, total, worst
from cholsolve.measure import inputs


def eigensolver() -> Iterator[Count]:
    a = inputs.positive_definite(np, 128, 3, "float32")
    counts = counted(cholsolve.eigh, a, check=False)
    each = total(counts, "warps") / len(a)
    yield Count("Instructions a matrix, eigh, n = 3, float32", each, at_most=50)
    moved = 32 * total(counts, "sectors") / (2 * a.nbytes + a.nbytes // 3)
    yield Count("Global bytes / (input + results), eigh, n = 3", moved, at_most=1.1)

    a, megabytes, blocks = inputs.positive_definite(np, 1, 512, "float32"), {}, {}
    for case, stored in ("C order", a), ("F order", fortran(a)):
        *counts, _bisection = counted(cholsolve.eigvalsh, stored, check=False)
        sectors = total(counts, "sectors") - total(counts, "sectors", r"ld\.acquire")
        megabytes[case], blocks[case] = 32 * sectors / 1e6, float(counts[-1].blocks)
    name = "Tridiagonal form, n = 512, float32"
    yield worst(f"{name}: global MB, polls aside", megabytes, at_most=16)
    yield worst(f"{name}: blocks", blocks, min, at_least=8)
