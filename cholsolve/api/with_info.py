"""What PyTorch's operators return and no public function does. Each reports its failures."""

from typing import Any

from cholsolve.algorithms import lstsq, lu, solve
from cholsolve.algorithms.chunks import chunks
from cholsolve.algorithms.trsm import find_zero_pivots
from cholsolve.api.cholesky import plan_factor
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.operation import Options
from cholsolve.dispatch.plans import Builder
from cholsolve.dispatch.prepared import with_shortcut
from cholsolve.dispatch.signature import Array, Signature
from cholsolve.launches.cholesky import mend_failed
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def _function(text: str, build: Builder) -> Any:
    """It takes `out`, and passes any other keywords to `build`, in their order."""
    signature = Signature(text, lambda *results: results)

    def in_full(arrays: tuple[Array, ...], options: Options) -> Any:
        call = Call(signature, *arrays, out=options.get("out"))
        others = (value for name, value in options.items() if name != "out")
        return call.run(build, *others, work=call.work(call.sizes.get("m", call.sizes["n"]) // 2))

    return lambda *arrays, **options: with_shortcut(in_full, arrays, options)


def _plan_cholesky(
    plan: Plan, table: Table, a: View, factor: View, info: View, upper: bool
) -> None:
    """A backward pass solves with a failed factor too, where NaN would spoil a zero cotangent."""
    plan_factor(plan, table, a, factor, info, upper)
    a, factor = (a.T, factor.T) if upper else (a, factor)
    for source, target, status in chunks(plan, factor.dtype, [a], [factor, info]):
        mend_failed(plan.main, target, source, status)


def _plan_lu(plan: Plan, table: Table, a: View, factors: View, piv: View, info: View) -> None:
    lu.lu_factor(plan, table, factors, piv, a)
    find_zero_pivots(plan, info, factors, factors)


def _plan_inverse(plan: Plan, table: Table, a: View, inverse: View, info: View) -> None:
    solve.solve(plan, table, inverse, a, None, info, positive=False)


cholesky_ex = _function("a(n,n) -> factor(n,n), info():int32", _plan_cholesky)
lu_factor_ex = _function("a(n,n) -> lu(n,n), piv(n):pivots, info():int32", _plan_lu)
inv_ex = _function("a(n,n) -> inverse(n,n), info():int32", _plan_inverse)
wide_gels = _function("adjoint(n,m), b(m,k) -> x(n,k), rank():int32", lstsq.solve_wide)
