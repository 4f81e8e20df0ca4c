"""`inv`, `cho_inverse` and `inv_triangular`."""

import math
from collections.abc import Hashable

import nvtx

from cholsolve.algorithms import cholesky as algorithm
from cholsolve.algorithms.solve import solve
from cholsolve.algorithms.trsm import find_zero_pivots, inv_lower
from cholsolve.api.call import ELEMENT_WORK, Array, Builder, Call
from cholsolve.api.habits import reads_habits
from cholsolve.api.rules import (
    assumes_positive,
    raise_if_not_positive,
    raise_if_singular,
    refuse_scipy_pair,
    require_square,
)
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


@reads_habits
def inv(a: Array, *, assume_a: str = "gen", upper: bool = False, check: bool = True) -> Array:
    """The inverse of each matrix of `a`, which has shape (..., n, n).

    `assume_a`, `upper` and `check` are as for `solve`. With "pos" the result is exactly Hermitian.
    """
    with nvtx.annotate("inv", domain=NVTX_DOMAIN):
        if assumes_positive(assume_a):
            inverse, info = _invert(_plan_positive, "a", a, check, bool(upper))
            raise_if_not_positive(info)
        else:
            inverse, info = _invert(_plan_general, "a", a, check)
            raise_if_singular(info)
        return inverse


@reads_habits
def cho_inverse(factor: Array, *, upper: bool = False) -> Array:
    """The full Hermitian inverse of A = L L^H, or of A = U^H U with `upper`. Never waits.

    `factor` has shape (..., n, n), and only its named triangle is read.
    """
    with nvtx.annotate("cho_inverse", domain=NVTX_DOMAIN):
        refuse_scipy_pair("cho_inverse(c, upper=not lower)", factor)
        return _invert(_plan_from_factor, "factor", factor, False, bool(upper))[0]


@reads_habits
def inv_triangular(
    a: Array, *, upper: bool, unit_diagonal: bool = False, check: bool = True
) -> Array:
    """The inverse of each triangular matrix, with zeros in the other triangle.

    `a`, `upper`, `unit_diagonal` and `check` are as for `solve_triangular`.
    """
    with nvtx.annotate("inv_triangular", domain=NVTX_DOMAIN):
        check = check and not unit_diagonal
        inverse, info = _invert(_plan_triangular, "a", a, check, bool(upper), bool(unit_diagonal))
        raise_if_singular(info)
        return inverse


def _invert(
    build: Builder, name: str, a: Array, check: bool, *options: Hashable
) -> tuple[Array, ...]:
    call = Call(None, **{name: a})
    shape = call.inputs[0].shape
    work = math.prod(shape) * (require_square(name, shape) // 2 + ELEMENT_WORK)
    return call.run(
        build,
        options,
        shape=shape,
        work=work,
        info_shape=shape[:-2] if check else None,
        check=check,
    )


def _lower(a: View, inverse: View, upper: bool) -> tuple[View, View]:
    """The inverse of the transpose is the transpose of the inverse."""
    a = a.broadcast(inverse.shape[:-2])
    return (inverse.T, a.T) if upper else (inverse, a)


def _plan_general(plan: Plan, table: Table, a: View, inverse: View, info: View | None) -> None:
    a = a.broadcast(inverse.shape[:-2])
    solve(plan, table, inverse, a, None, info and info.as_scalars(), positive=False)


def _plan_positive(
    plan: Plan, table: Table, a: View, inverse: View, info: View | None, upper: bool
) -> None:
    algorithm.inv(plan, table, *_lower(a, inverse, upper), info and info.as_scalars())


def _plan_from_factor(
    plan: Plan, table: Table, factor: View, inverse: View, _: None, upper: bool
) -> None:
    algorithm.cho_inverse(plan, table, *_lower(factor, inverse, upper))


def _plan_triangular(
    plan: Plan,
    table: Table,
    a: View,
    inverse: View,
    info: View | None,
    upper: bool,
    unit_diagonal: bool,
) -> None:
    inverse, a = _lower(a, inverse, upper)
    if info is not None:
        find_zero_pivots(plan, info.as_scalars(), a, inverse)
    inv_lower(plan, table, inverse, a, unit_diagonal=unit_diagonal)
