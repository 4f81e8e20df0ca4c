"""The budgets of `eigh` past Jacobi's orders, and of it and the SVD just past a kernel's edge."""

from collections.abc import Iterator
from functools import cache

from bench.counts.counters import SM, Count, Run, runs, total, worst
from cholsolve.tuning.active import preferring
from cholsolve.tuning.eigh import SharedEigenvalues
from cholsolve.tuning.table import DTYPES, Row

# Thousands of instructions a matrix, in each of DTYPES.
_TRIDIAGONAL_FORM = 80, 105, 170, 220
_WHOLE_CALLS = {
    ("eigh", 33): (135, 155, 190, 235),
    ("eigh", 48): (185, 225, 285, 380),
    ("eigh", 64): (255, 325, 420, 585),
    ("eigvalsh", 64): (150, 255, 240, 370),
}
_BATCH = 2
# Instructions a matrix, in float32.
_PAST_EDGES = {("eigh", 5): 230, ("eigh", 9): 7200, ("eigh", 17): 47_000}
_PAST_EDGES |= {("svd", 5): 370, ("svd", 9): 7600, ("svd", 17): 50_000, ("svd", 33): 425_000}


@cache
def _of_many(function: str, dtype: str, n: int) -> Run:
    """With a lane for each eigenvalue, as a large batch has."""
    with preferring(SM, [Row(real, SharedEigenvalues(0)) for real in DTYPES[:2]]):
        return next(runs(function, dtype, [(_BATCH, n, n)], "C"))


def instructions() -> Iterator[Count]:
    for dtype, budget in zip(DTYPES, _TRIDIAGONAL_FORM, strict=True):
        run = _of_many("eigh", dtype, 64)
        figure = total(run.launches[:1], "warps") / _BATCH
        yield Count("Instructions, tridiagonal form, n = 64", figure, run.case, 1000 * budget)
    run = _of_many("eigh", "float32", 64)
    merges = [launch for launch in run.launches if "merge_block" in launch.binary.symbol]
    figure = total(merges[-1:], "warps") / _BATCH
    yield Count("Instructions, last merge of a large batch, n = 64", figure, run.case, 30_500)
    for (function, n), budgets in _WHOLE_CALLS.items():
        for dtype, budget in zip(DTYPES, budgets, strict=True):
            run, name = _of_many(function, dtype, n), f"Instructions a matrix, {function}, n = {n}"
            yield Count(name, run.instructions / _BATCH, run.case, 1000 * budget)


def past_edges() -> Iterator[Count]:
    for (function, n), budget in _PAST_EDGES.items():
        batch = 32 if n <= 8 else 4
        figures = {
            r.case: r.instructions / batch for r in runs(function, "float32", [(batch, n, n)])
        }
        yield worst(f"Instructions a matrix, {function}, n = {n}", figures, at_most=budget)
