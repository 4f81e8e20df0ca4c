"""What `eigh` and `eig` share."""

from collections.abc import Callable
from typing import Any

from cholsolve.dispatch.call import ELEMENT_WORK, Call
from cholsolve.dispatch.signature import DType
from cholsolve.errors import OperandError, TensorError
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def eigenproblem_work(call: Call, cubic_work: int) -> int:
    """`cubic_work` is the multiply-adds over n^3."""
    n = call.sizes["n"]
    return n * call.work(cubic_work * n + 19 * ELEMENT_WORK)


def solve_eigenproblem(
    call: Call, algorithm: Callable[..., None], cubic_work: int, check: bool, adjoint: bool = False
) -> Any:
    """With `adjoint`, `algorithm` is given A^H."""
    n, work = call.sizes["n"], eigenproblem_work(call, cubic_work)
    build = _plan if len(call.results) == 2 else _plan_values
    return call.run(build, algorithm, call.dtype, adjoint, work=work, check=check and n > 0)


def _plan(
    plan: Plan,
    table: Table,
    a: View,
    w: View,
    v: View | None,
    info: View | None,
    algorithm: Callable[..., None],
    dtype: DType,
    adjoint: bool,
) -> None:
    if 0 not in w.shape:
        algorithm(plan, table, dtype, w, v, a.H if adjoint else a, info)


def _plan_values(plan: Plan, table: Table, a: View, w: View, *rest: Any) -> None:
    _plan(plan, table, a, w, None, *rest)


def refuse_matrix(second: object, advice: str) -> None:
    """For SciPy's `eigh(a, b)` and `eig(a, b)`."""
    is_array = hasattr(second, "shape") and not isinstance(second, str)
    if is_array or isinstance(second, list | tuple):
        raise (TensorError if hasattr(second, "requires_grad") else OperandError)(advice)
