"""What PyTorch's operators return and no public function does. Each reports its failures."""

from typing import Any

from cholsolve.algorithms import lstsq, lu, solve
from cholsolve.algorithms.trsm import find_zero_pivots
from cholsolve.api.call import Call
from cholsolve.api.plans import Builder
from cholsolve.api.prepared import with_shortcut
from cholsolve.api.signature import Array, Signature
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def _function(text: str, build: Builder) -> Any:
    signature = Signature(text, lambda *results: results)

    def in_full(arguments: tuple[Array, ...], _: object) -> Any:
        call = Call(signature, *arguments)
        return call.run(build, work=call.work(call.sizes.get("m", call.sizes["n"]) // 2))

    return lambda *arrays: with_shortcut(in_full, arrays, {})


def _plan_lu(plan: Plan, table: Table, a: View, factors: View, piv: View, info: View) -> None:
    lu.lu_factor(plan, table, factors, piv, a)
    find_zero_pivots(plan, info, factors, factors)


def _plan_inverse(plan: Plan, table: Table, a: View, inverse: View, info: View) -> None:
    solve.solve(plan, table, inverse, a, None, info, positive=False)


lu_factor_ex = _function("a(n,n) -> lu(n,n), piv(n):pivots, info():int32", _plan_lu)
inv_ex = _function("a(n,n) -> inverse(n,n), info():int32", _plan_inverse)
wide_gels = _function("adjoint(n,m), b(m,k) -> x(n,k), rank():int32", lstsq.solve_wide)
