"""`solve_triangular`."""

import math

import nvtx

from cholsolve.algorithms import trsm as algorithm
from cholsolve.api.call import ELEMENT_WORK, Array, Call
from cholsolve.api.habits import reads_habits
from cholsolve.api.rules import (
    raise_if_singular,
    require_trans,
    solution_shape,
)
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


@reads_habits
def solve_triangular(
    a: Array,
    b: Array,
    *,
    upper: bool,
    trans: str = "N",
    unit_diagonal: bool = False,
    left: bool = True,
    out: Array | None = None,
    check: bool = True,
) -> Array:
    """Solve op(A) X = B, or X op(A) = B if not `left`, for triangular A.

    `a` has shape (..., n, n); only the triangle that `upper` names is read, and with
    `unit_diagonal` its diagonal is taken as ones. op is the identity, the transpose or the
    conjugate transpose for `trans` "N", "T" or "C". `b` has shape (..., n, k), or (..., k, n) if
    not `left`, or is one vector (n,). Batch axes broadcast. `out` receives X and may be `b`.

    With `check`, waits for the result and raises LinAlgError if a diagonal has a zero. Without,
    nothing waits, and that matrix's solution holds NaN.
    """
    with nvtx.annotate("solve_triangular", domain=NVTX_DOMAIN):
        require_trans("trans", trans)
        call = Call(out, a=a, b=b)
        a_shape = call.inputs[0].shape
        batch, shape = solution_shape("a", a_shape, call.inputs[1].shape, left=left)
        x, info = call.run(
            _plan,
            (bool(upper), trans, bool(unit_diagonal), bool(left)),
            shape=shape,
            work=math.prod(shape) * (a_shape[-1] // 2 + ELEMENT_WORK),
            info_shape=batch if check and not unit_diagonal else None,
            check=check,
            out_may_be="b",
        )
        raise_if_singular(info)
        return x


def _plan(
    plan: Plan,
    table: Table,
    a: View,
    b: View,
    x: View,
    info: View | None,
    upper: bool,
    trans: str,
    unit_diagonal: bool,
    left: bool,
) -> None:
    if len(b.axes) == 1:
        b, x = b.as_column(), x.as_column()
    elif not left:
        b, x = b.T, x.T
    a, b = a.broadcast(x.shape[:-2]), b.broadcast(x.shape[:-2])
    if info is not None:
        algorithm.find_zero_pivots(plan, info.as_scalars(), a, x)
    # X op(A) = B is op(A)^T X^T = B^T, and each transpose changes the triangle.
    a, upper = a.op(trans), upper ^ (trans != "N")
    if not left:
        a, upper = a.T, not upper
    algorithm.solve_triangular(plan, table, x, a, b, upper=upper, unit_diagonal=unit_diagonal)
