"""`lu_factor`, `lu_solve`, `slogdet` and `det`."""

import math
from typing import NamedTuple

import numpy as np
import nvtx

from cholsolve.algorithms import lu as algorithm
from cholsolve.api.call import ELEMENT_WORK, Array, Call
from cholsolve.api.lookalikes import refuse_other_factors
from cholsolve.api.rules import (
    Shape,
    batch_with_vectors,
    require_square,
    require_trans,
    solution_shape,
)
from cholsolve.api.solve import as_matrices
from cholsolve.launches.arguments import INDEX
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


class LUResult(NamedTuple):
    lu: Array
    piv: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def lu_factor(a: Array) -> LUResult:
    """P A = L U with partial pivoting, in SciPy's format: returns (lu, piv). Never waits.

    `a` has shape (..., n, n). `lu` has U on and above its diagonal, and below it L, whose unit
    diagonal is not stored. Row i was swapped with row piv[..., i], which is int32 and 0-based. A
    singular matrix has valid factors, with a zero on the diagonal of U.
    """
    with nvtx.annotate("lu_factor", domain=NVTX_DOMAIN):
        call = Call(None, a=a)
        shape = call.inputs[0].shape
        results = call.run(
            _plan_factor, (), shape=shape, work=_work(shape), more=[(shape[:-1], INDEX)]
        )
        return LUResult(*results[:2])


def lu_solve(lu_and_piv: tuple[Array, Array], b: Array, *, trans: str = "N") -> Array:
    """Solve op(A) X = B, given what `lu_factor` returned for A. Never waits.

    `b` has shape (..., n, k) or is one vector (n,). Batch axes broadcast. `trans` is "N", "T" or
    "C". A zero on the diagonal of U, or a pivot index out of range, gives NaN.
    """
    with nvtx.annotate("lu_solve", domain=NVTX_DOMAIN):
        require_trans("trans", trans)
        if not isinstance(lu_and_piv, tuple | list) or len(lu_and_piv) != 2:
            raise TypeError("pass the pair that lu_factor returns: lu_solve((lu, piv), b)")
        refuse_other_factors(lu_and_piv, one_based=False)
        call = Call(None, 1, lu=lu_and_piv[0], b=b, piv=lu_and_piv[1])
        lu, b, piv = call.inputs
        n = require_square("lu", lu.shape)
        if piv.dtype.kind not in "iu" and 0 not in piv.shape:
            raise TypeError(f"piv has dtype {piv.dtype}, but must hold integers")
        if piv.shape[-1:] != (n,):
            raise ValueError(
                f"lu has shape {lu.shape} and piv has shape {piv.shape}, but piv needs {n} "
                "entries for each matrix"
            )
        factors = (*batch_with_vectors("lu", lu.shape, "piv", piv.shape), n, n)
        _, shape = solution_shape("lu", factors, b.shape)
        work = math.prod(shape) * (n + ELEMENT_WORK)
        return call.run(_plan_solve, (trans,), shape=shape, work=work)[0]


def slogdet(a: Array) -> SlogdetResult:
    """det A as sign * exp(logabsdet), both of the batch's shape. Never waits.

    `sign` is complex for complex A. A singular matrix gives (0, -inf), and a NaN gives NaN.
    """
    with nvtx.annotate("slogdet", domain=NVTX_DOMAIN):
        return SlogdetResult(*_determinant(a, logarithm=True)[:2])


def det(a: Array) -> Array:
    """The determinant of each matrix, with the batch's shape. Never waits.

    The product of the pivots overflows or underflows only if the result itself is out of range.
    """
    with nvtx.annotate("det", domain=NVTX_DOMAIN):
        return _determinant(a, logarithm=False)[0]


def _work(shape: Shape) -> int:
    return math.prod(shape) * (require_square("a", shape) // 3 + ELEMENT_WORK)


def _determinant(a: Array, logarithm: bool) -> tuple[Array, ...]:
    call = Call(None, a=a)
    shape = call.inputs[0].shape
    logarithms = (shape[:-2], np.finfo(call.dtype).dtype) if logarithm else None
    results = call.run(
        _plan_determinant, (), shape=shape[:-2], work=_work(shape), more=[logarithms]
    )
    # For one matrix on the host, scalars, as from NumPy.
    return tuple(x[()] if isinstance(x, np.ndarray) else x for x in results)


def _plan_factor(plan: Plan, table: Table, a: View, lu: View, piv: View, _: None) -> None:
    algorithm.lu_factor(plan, table, lu, piv.as_column(), a.broadcast(lu.shape[:-2]))


def _plan_solve(
    plan: Plan, table: Table, lu: View, b: View, piv: View, x: View, _: None, trans: str
) -> None:
    x, lu, b = as_matrices(lu, b, x)
    algorithm.lu_solve(plan, table, x, lu, piv.as_column().broadcast(x.shape[:-2]), b, trans)


def _plan_determinant(
    plan: Plan, table: Table, a: View, values: View, logarithms: View | None, _: None
) -> None:
    a = a.broadcast(values.shape)
    algorithm.determinant(
        plan, table, values.as_scalars(), logarithms and logarithms.as_scalars(), a
    )
