"""What `eigh` and `eig` share."""

from collections.abc import Callable
from typing import Any

from cholsolve.api.call import ELEMENT_WORK, Call
from cholsolve.api.signature import DType
from cholsolve.errors import OperandError, TensorError
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def solve_eigenproblem(
    call: Call, algorithm: Callable[..., None], cubic_work: int, check: bool, adjoint: bool = False
) -> Any:
    """`cubic_work` is the multiply-adds over n^3. With `adjoint`, `algorithm` is given A^H."""
    n = call.sizes["n"]
    work = n * call.work(cubic_work * n + 19 * ELEMENT_WORK)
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


def refusing_second_matrix(reduction: str) -> Callable[..., None]:
    """For SciPy's `eigh(a, b)`."""

    def refuse(a: object = None, b: object = None, *_: object, **__: object) -> None:
        if isinstance(b, list | tuple) or (hasattr(b, "shape") and not isinstance(b, str)):
            raise (TensorError if hasattr(b, "requires_grad") else OperandError)(
                "this function takes one matrix: the generalized problem A v = w B v is not "
                f"supported. To reduce it, {reduction}"
            )

    return refuse
