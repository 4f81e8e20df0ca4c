"""Budgets on the SVD of small matrices. Instructions are PTX, as the emulator counts them for each
warp, on Gaussian input."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

import cholsolve
from bench.counts.counters import Count, counted, fortran, total, worst
from cholsolve.dispatch.operation import OPERATIONS
from cholsolve.measure import inputs
from cholsolve.tuning.table import DTYPES

_SHAPES = (
    (2, 2),
    (3, 3),
    (4, 3),
    (5, 5),
    (3, 7),
    (8, 8),
    (13, 9),
    (16, 16),
    (17, 17),
    (9, 31),
    (32, 32),
)
_FORMS = {"full": {}, "reduced": {"full_matrices": False}, "values": {"compute_uv": False}}
# By order: a batch that fills every warp, and the budget for each of DTYPES.
_BUDGETS = {
    3: (32, (93, 102, 178, 192)),
    8: (8, (2800, 4050, 4750, 7750)),
    32: (2, (129_000, 252_000, 285_000, 615_000)),
}


def small_svds() -> Iterator[Count]:
    launches, moved, record = {}, {}, OPERATIONS["svd"]
    for dtype, (m, n), order, form in itertools.product(DTYPES, _SHAPES, "CF", _FORMS):
        a = inputs.normal(np, (32 if max(m, n) <= 8 else 4, m, n), dtype)
        a, options = a if order == "C" else fortran(a), _FORMS[form]
        counts = counted(cholsolve.svd, a, check=False, **options)
        results = record.describe(**record.defaults | options).outputs(a).results
        size = a.nbytes + sum(math.prod(shape) * kind.itemsize for shape, kind in results)
        case = f"{dtype}, {m} x {n}, {form}, {order} order"
        launches[case], moved[case] = float(len(counts)), 32 * total(counts, "sectors") / size
    yield worst("Launches per chunk, SVD, m, n <= 32", launches, at_most=1)
    yield worst("Global bytes / (input + results), SVD, m, n <= 32", moved, at_most=1.1)

    for n, (batch, budgets) in _BUDGETS.items():
        for dtype, budget in zip(DTYPES, budgets, strict=True):
            counts = counted(cholsolve.svd, inputs.normal(np, (batch, n, n), dtype), check=False)
            name = f"Instructions a matrix, SVD, n = {n}, {dtype}"
            yield Count(name, total(counts, "warps") / batch, at_most=budget)
