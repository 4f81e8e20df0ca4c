"""The budgets of triangular solves, whose cost should follow their columns."""

import itertools
from collections.abc import Iterator

import numpy as np

from bench.counts.counters import Count, Run, worst
from cholsolve.measure import inputs
from cholsolve.tuning.table import DTYPES

_ORDER = 512
_BUDGETS = {1: 0.42, 4: 0.55, 16: 0.5, 32: 1}  # By columns, over the cost of 64.


def _instructions(lower: np.ndarray, columns: int, left: bool, trans: str) -> int:
    b = inputs.normal(np, (1, _ORDER, columns) if left else (1, columns, _ORDER), lower.dtype.name)
    return Run("solve_triangular", lower, b, upper=False, left=left, trans=trans).instructions


def few_columns() -> Iterator[Count]:
    figures: dict[int, dict[str, float]] = {columns: {} for columns in _BUDGETS}
    for dtype in DTYPES:
        lower = np.linalg.cholesky(inputs.positive_definite(np, 1, _ORDER, dtype))
        # These give both layouts of each operand, and both directions.
        for left, trans in itertools.product((True, False), "NT"):
            case = f"{dtype}, from the {'left' if left else 'right'}, {trans}"
            wide = _instructions(lower, 64, left, trans)
            for columns in _BUDGETS if left and trans == "N" else [16]:
                figures[columns][case] = _instructions(lower, columns, left, trans) / wide
    for columns, budget in _BUDGETS.items():
        name = f"Instructions of a solve of order {_ORDER}, {columns} / 64 columns"
        yield worst(name, figures[columns], at_most=budget)
