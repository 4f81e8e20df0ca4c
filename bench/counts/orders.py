"""The budgets of ragged orders: one short of a kernel's costs little more than it, and one past the
kernel before costs clearly less."""

import functools
from collections.abc import Iterator
from itertools import product

from bench.counts.counters import Count, runs, worst
from cholsolve.dispatch import Options
from cholsolve.tuning.table import DTYPES

# A function, its options, and the columns of its right-hand side if it has one.
_CALLS: dict[str, tuple[str, Options, tuple[int, ...]]] = {
    "Cholesky": ("cholesky", {}, ()),
    "fused solve": ("solve", {"assume_a": "pos"}, (1,)),
    "triangular solve": ("solve_triangular", {}, (1,)),
    "triangular solve, 16 columns": ("solve_triangular", {}, (16,)),
    "cho_solve": ("cho_solve", {}, (1,)),
}
_FACTORING = "Cholesky", "fused solve"

# Calls, pairs of orders, and the most that the first of a pair may cost over the second.
_BUDGETS: list[tuple[tuple[str, ...], list[tuple[int, int]], float]] = [
    (tuple(_CALLS), [(15, 16), (31, 32)], 1.5),
    (_FACTORING, [(63, 64), (127, 128), (255, 256)], 1.3),
    (("Cholesky",), [(9, 16)], 0.7),
    (("Cholesky",), [(17, 32)], 0.85),  # Complex128 has no kernel of order 24.
    (_FACTORING, [(33, 64), (65, 128)], 0.7),
    (("triangular solve", "cho_solve"), [(33, 64), (65, 128), (129, 256)], 0.7),
]


@functools.cache
def _instructions(call: str, dtype: str, n: int, upper: bool) -> list[float]:
    """For each matrix of a batch that fills every warp, stored by rows and by columns."""
    function, options, columns = _CALLS[call]
    batch = 8 if n <= 48 else 1
    shapes = [(batch, n, width) for width in (n, *columns)]
    each = runs(function, dtype, shapes, "CF", upper=upper, **options)
    return [run.instructions / batch for run in each]


def neighbours() -> Iterator[Count]:
    for calls, pairs, budget in _BUDGETS:
        for call, (ragged, round_) in product(calls, pairs):
            figures = {}
            for dtype, upper in product(DTYPES, (False, True)):
                costs = (_instructions(call, dtype, n, upper) for n in (ragged, round_))
                for order, first, second in zip("CF", *costs, strict=True):
                    figures[f"{dtype}, upper={upper}, {order} order"] = first / second
            yield worst(
                f"Instructions, {call}, n = {ragged} over {round_}", figures, at_most=budget
            )
