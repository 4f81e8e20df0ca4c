"""What else is done with a Cholesky factor: its determinant, low-rank changes and jitter."""

from typing import Any

import numpy as np

from cholsolve.algorithms.cholesky import cholesky
from cholsolve.algorithms.chunks import chunks
from cholsolve.launches import support
from cholsolve.launches.update import VECTORS, update
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def logdet(plan: Plan, result: View, l: View, dtype: np.dtype[Any]) -> None:
    for lower, target in chunks(plan, dtype, [l], [result]):
        support.logdet(plan.main, target, lower)


def cho_update(
    plan: Plan, new: View, old: View, v: View, info: View | None, downdate: bool
) -> None:
    """The lower factor of L L^H + V V^H, or of L L^H - V V^H."""
    for source, vectors, target, status in chunks(plan, new.dtype, [old, v], [new, info]):
        with plan.phase("rotate"):
            for first in range(0, v.cols or 1, VECTORS):
                part = vectors[:, first : first + VECTORS]
                update(
                    plan.main,
                    target,
                    target if first else source,
                    part,
                    downdate,
                    first + VECTORS >= v.cols,
                )
        if status is not None:
            support.find_pivot(plan.main, status, target, nan=True)


def refactor_with_jitter(
    plan: Plan,
    table: Table,
    factor: View,
    jitter: View,
    info: View,
    a: View,
    picks: View,
    scale: Scalar,
) -> None:
    """Factor A + scale mean(diag A) I again for the picked matrices, at most one chunk of them.

    `picks` has a row for each (kernels/core/picks.cuh), and so has `info`. `factor` and `jitter`
    are dense.
    """
    work = plan.scratch_view("jittered", (picks.rows, a.rows, a.rows), a.dtype)
    with plan.phase("gather"):
        support.gather_with_jitter(plan.main, work, jitter, a, picks, scale)
    cholesky(plan, table, work, work, info)
    with plan.phase("scatter"):
        support.scatter(plan.main, factor, work, picks)
