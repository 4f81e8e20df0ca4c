"""The polar factor by QDWH, Halley's iteration with weights, on a fixed schedule.

The schedule is that for a least singular value of eps, so the host reads nothing. Smaller ones do
not reach 1, and leave the factor short of orthonormal, but only where A is rounding noise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cholsolve.algorithms.cholesky import cho_solve, cholesky
from cholsolve.algorithms.chunks import scratch_for
from cholsolve.algorithms.gemm import product, subtract_product
from cholsolve.algorithms.qr import geqrf, looks_ahead
from cholsolve.algorithms.reflectors import Reflectors, aligned_scratch
from cholsolve.launches.svd import column_norms, combine
from cholsolve.launches.util import identity
from cholsolve.runtime import Plan, View
from cholsolve.tuning.table import Table

# Of the scratch, which the caller may use before and after.
STACK, Q_OF_STACK = "stack", "Q of the stack"
_MOST_FOR_CHOLESKY = 100  # Of c, which bounds the condition number of I + c X^H X.


class Step(NamedTuple):
    """X becomes kept X + solved X (I + c X^H X)^-1."""

    c: float
    kept: float
    solved: float


def schedule(eps: float) -> Iterator[Step]:
    """Each step is the x (a + b x^2) / (1 + c x^2) that takes [least, 1] nearest to 1."""
    least = eps
    while least < 1 - 5 * eps:
        square = least * least
        d = (4 * (1 - square) / square**2) ** (1 / 3)
        root = (1 + d) ** 0.5
        a = root + (2 - d + 2 * (2 - square) / (square * root)) ** 0.5
        b = (a - 1) ** 2 / 4
        c = a + b - 1
        yield Step(c, b / c, a - b / c)
        least *= (a + b * square) / (1 + c * square)


def polar_factor(plan: Plan, table: Table, x: View) -> None:
    """In place, for one chunk that is not wide, and whose QR reveals its rank without pivoting."""
    norms, norm = scratch_for(plan, "lengths", x, 1, x.cols), scratch_for(plan, "norm", x, 1, 1)
    column_norms(plan.main, norms, x)
    column_norms(plan.main, norm, norms.T)
    combine(plan.main, x, 1, x, norm=norm)
    for step in schedule(float(np.finfo(x.dtype).eps)):
        (_by_qr if step.c > _MOST_FOR_CHOLESKY else _by_cholesky)(plan, table, x, step)


def _by_qr(plan: Plan, table: Table, x: View, step: Step) -> None:
    """[sqrt(c) X; I] = [Q1; Q2] R;  X (I + c X^H X)^-1 = Q1 Q2^H / sqrt(c)."""
    m, n, root, number = x.rows, x.cols, step.c**0.5, x.dtype.type
    h, q = (aligned_scratch(plan, name, x, m + n, n) for name in (STACK, Q_OF_STACK))
    tau, reflectors = scratch_for(plan, "tau of the stack", x, n, 1), Reflectors(plan, table, h)
    combine(plan.main, h[:m, :], root, x)
    identity(plan.main, h[m:, :])

    # Reflector j ends at row m + j, so each block has a band of rows.
    panels = [slice(j, min(j + reflectors.width, n)) for j in range(0, n, reflectors.width)]
    bands = [(slice(cols.start, m + cols.stop), cols) for cols in panels]
    if looks_ahead(table, h):
        geqrf(plan, table, h, tau, h)  # Looking ahead gains more than the bands would.
    else:
        for rows, cols in bands:
            geqrf(plan, table, h[rows, cols], tau[cols, :], h[rows, cols])
            if cols.stop < n:
                rest = h[rows, cols.stop :]
                reflectors.apply_block(rest, h[rows, cols], tau[cols, :], adjoint=True)
    identity(plan.main, q)
    for rows, cols in reversed(bands):
        reflectors.apply_block(q[rows, cols.start :], h[rows, cols], tau[cols, :], adjoint=False)
    product(plan, table, x, q[:m, :], q[m:, :].H, number(step.solved / root), number(step.kept))


def _by_cholesky(plan: Plan, table: Table, x: View, step: Step) -> None:
    """With Y = -c X:  I - Y^H X = L L^H."""
    y = aligned_scratch(plan, STACK, x, x.rows, x.cols)
    l = aligned_scratch(plan, Q_OF_STACK, x, x.cols, x.cols)
    combine(plan.main, y, -step.c, x)
    identity(plan.main, l)
    subtract_product(plan.main, table, l, l, y.H, x, lower=True)
    cholesky(plan, table, l, l, None)
    cho_solve(plan, table, y.T, l.conj(), y.T)
    combine(plan.main, x, step.kept, x, -step.solved / step.c, y)
