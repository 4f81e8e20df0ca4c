"""`cho_solve`, `solve` and `solve_ex`."""

import math
from typing import NamedTuple

import nvtx

from cholsolve.algorithms import cholesky
from cholsolve.algorithms import solve as algorithm
from cholsolve.api.call import ELEMENT_WORK, Array, Call
from cholsolve.api.habits import reads_habits
from cholsolve.api.rules import (
    assumes_positive,
    raiser_for,
    refuse_scipy_pair,
    solution_shape,
)
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


class SolveResult(NamedTuple):
    result: Array
    info: Array


@reads_habits
def cho_solve(factor: Array, b: Array, *, upper: bool = False, out: Array | None = None) -> Array:
    """Solve A X = B, given the factor of A = L L^H, or of A = U^H U with `upper`. Never waits.

    `factor` has shape (..., n, n), and only its named triangle is read. `b` has shape (..., n, k)
    or is one vector (n,). Batch axes broadcast. `out` receives X and may be `b`. A factor with a
    zero or NaN on its diagonal gives NaN.
    """
    with nvtx.annotate("cho_solve", domain=NVTX_DOMAIN):
        refuse_scipy_pair("cho_solve(c, b, upper=not lower)", factor)
        call = Call(out, factor=factor, b=b)
        _, shape = solution_shape("factor", call.inputs[0].shape, call.inputs[1].shape)
        work = math.prod(shape) * (call.inputs[0].shape[-1] + ELEMENT_WORK)
        return call.run(_plan_from_factor, (bool(upper),), shape=shape, work=work, out_may_be="b")[
            0
        ]


@reads_habits
def solve(
    a: Array, b: Array, *, assume_a: str = "gen", upper: bool = False, check: bool = True
) -> Array:
    """Solve A X = B by LU with partial pivoting, or with `assume_a="pos"` by Cholesky.

    `a` has shape (..., n, n). With "pos" it is Hermitian positive definite, and only its lower
    triangle is read, or its upper one with `upper`. `b` has shape (..., n, k) or is one vector
    (n,). Batch axes broadcast.

    With `check`, waits for the result, and raises LinAlgError for a zero pivot, or with "pos"
    NotPositiveDefiniteError. Without, nothing waits, and a failed matrix's solution holds NaN.
    """
    with nvtx.annotate("solve", domain=NVTX_DOMAIN):
        x, info = _solve(a, b, assume_a, upper, with_info=check, check=check)
        raiser_for(assume_a)(info)
        return x


@reads_habits
def solve_ex(a: Array, b: Array, *, assume_a: str = "gen", upper: bool = False) -> SolveResult:
    """Like `solve`, but never waits or raises for a failed matrix: returns (result, info).

    `info` has the shape of the broadcast batch: 0, or the 1-based index of the first bad pivot.
    """
    with nvtx.annotate("solve_ex", domain=NVTX_DOMAIN):
        return SolveResult(*_solve(a, b, assume_a, upper, with_info=True, check=False))


def _solve(
    a: Array, b: Array, assume_a: str, upper: bool, *, with_info: bool, check: bool
) -> tuple[Array, ...]:
    positive = assumes_positive(assume_a)
    call = Call(None, a=a, b=b)
    a_shape = call.inputs[0].shape
    batch, shape = solution_shape("a", a_shape, call.inputs[1].shape)
    return call.run(
        _plan,
        (positive, bool(upper)),
        shape=shape,
        work=(math.prod(shape) + math.prod(a_shape) // (6 if positive else 3))
        * (a_shape[-1] + ELEMENT_WORK),
        info_shape=batch if with_info else None,
        check=check,
    )


def as_matrices(a: View, b: View, x: View, upper: bool = False) -> tuple[View, View, View]:
    """X, A and B with one batch shape. The upper triangle of A is the lower one of A^H."""
    if len(b.axes) == 1:
        b, x = b.as_column(), x.as_column()
    return x, (a.H if upper else a).broadcast(x.shape[:-2]), b.broadcast(x.shape[:-2])


def _plan_from_factor(
    plan: Plan, table: Table, factor: View, b: View, x: View, _: None, upper: bool
) -> None:
    cholesky.cho_solve(plan, table, *as_matrices(factor, b, x, upper))


def _plan(
    plan: Plan,
    table: Table,
    a: View,
    b: View,
    x: View,
    info: View | None,
    positive: bool,
    upper: bool,
) -> None:
    operands = as_matrices(a, b, x, upper and positive)
    algorithm.solve(plan, table, *operands, info and info.as_scalars(), positive=positive)
