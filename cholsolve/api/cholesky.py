"""`cholesky` and `cholesky_ex`."""

import math
from typing import NamedTuple

import nvtx

from cholsolve.algorithms import cholesky as algorithm
from cholsolve.api.call import ELEMENT_WORK, Array, Call
from cholsolve.api.habits import reads_habits
from cholsolve.api.rules import Shape, raise_if_not_positive, require_square
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


class CholeskyResult(NamedTuple):
    factor: Array
    info: Array


@reads_habits
def cholesky(
    a: Array, *, upper: bool = False, out: Array | None = None, check: bool = True
) -> Array:
    """Factor Hermitian positive definite matrices: A = L L^H, or U^H U with `upper`.

    `a` has shape (..., n, n). Only its lower triangle is read, or its upper one with `upper`, and
    the factor has zeros in the other. `out` receives the factor and may be `a` itself, which a
    failure then destroys.

    With `check`, waits for the result and raises NotPositiveDefiniteError if any pivot is not
    finite and positive. Without, nothing waits, and the diagonal of a failed factor is NaN from
    the bad pivot on.
    """
    with nvtx.annotate("cholesky", domain=NVTX_DOMAIN):
        factor, info = factor_with_info(a, upper, out, with_info=check, check=check)
        raise_if_not_positive(info)
        return factor


@reads_habits
def cholesky_ex(a: Array, *, upper: bool = False, out: Array | None = None) -> CholeskyResult:
    """Like `cholesky`, but never waits or raises for a failed matrix: returns (factor, info).

    `info` is int32 with the batch's shape: 0, or the 1-based index of the first bad pivot.
    """
    with nvtx.annotate("cholesky_ex", domain=NVTX_DOMAIN):
        return CholeskyResult(*factor_with_info(a, upper, out, with_info=True, check=False))


def cholesky_work(shape: Shape) -> int:
    return math.prod(shape) * (require_square("a", shape) // 6 + ELEMENT_WORK)


def factor_with_info(
    a: Array, upper: bool, out: Array | None, *, with_info: bool, check: bool
) -> tuple[Array, ...]:
    call = Call(out, a=a)
    shape = call.inputs[0].shape
    return call.run(
        _plan,
        (bool(upper),),
        shape=shape,
        work=cholesky_work(shape),
        info_shape=shape[:-2] if with_info else None,
        check=check,
        out_may_be="a",
    )


def _plan(plan: Plan, table: Table, a: View, factor: View, info: View | None, upper: bool) -> None:
    a = a.broadcast(factor.shape[:-2])
    if upper:  # A^T = U^T (U^T)^H
        a, factor = a.T, factor.T
    algorithm.cholesky(plan, table, factor, a, info and info.as_scalars())
