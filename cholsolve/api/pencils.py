"""The generalized Hermitian eigenproblem, of a pencil of matrices A and B."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cholsolve.algorithms.cholesky import cholesky
from cholsolve.algorithms.eigh_generalized import eigh_generalized, reduce
from cholsolve.api.eigensolvers import eigenproblem_work
from cholsolve.api.trsm import solve_triangular
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.failures import NOT_CONVERGED, NOT_POSITIVE, Failure
from cholsolve.dispatch.signature import Array, DType, Signature
from cholsolve.errors import LinAlgError
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table
from cholsolve.vendor.hand_off import CHUNK_BYTES, refuse_capture
from cholsolve.vendor.in_chunks import in_chunks

_B_FAILED = NOT_POSITIVE._replace(problem=f"is paired with a b that {NOT_POSITIVE.problem}")


class _EitherMatrix(Failure):
    """`info` is the pivot at which B failed, or -1 for any other failure. B is blamed first."""

    def raise_for(self, info: NDArray[np.int32]) -> None:
        try:
            _B_FAILED.raise_for(np.maximum(info, 0))
        except LinAlgError as error:
            vars(error)["info"] = info
            raise
        super().raise_for(info)


FAILURE = _EitherMatrix(*NOT_CONVERGED)
_REDUCED = Signature("a(n,n), b(n,n) -> c(n,n), factor(n,n), info():int32", lambda *x: x)


def decompose(call: Call, upper: bool, check: bool, solver: Callable[..., Any]) -> Any:
    """`solver` is the public function for the ordinary problem."""
    n = call.sizes["n"]
    if call.is_handed_off("eigh"):
        return _around_a_hand_off(call, upper, check, solver)
    build, work = _plan if len(call.results) == 2 else _plan_values, eigenproblem_work(call, 12)
    return call.run(build, call.dtype, upper, work=work, check=check and n > 0)


def _plan(
    plan: Plan,
    table: Table,
    a: View,
    b: View,
    w: View,
    v: View | None,
    info: View | None,
    dtype: DType,
    upper: bool,
) -> None:
    if 0 not in w.shape:
        eigh_generalized(plan, table, dtype, w, v, a, b, info, upper)


def _plan_values(plan: Plan, table: Table, a: View, b: View, w: View, *rest: Any) -> None:
    _plan(plan, table, a, b, w, None, *rest)


def _around_a_hand_off(call: Call, upper: bool, check: bool, solver: Callable[..., Any]) -> Any:
    """Only the ordinary problem is handed off."""
    n = call.sizes["n"]
    device = call.device_for(call.work(2 * n, math.prod(call.batch) * n * n))

    def work(xp: Any, chunk: Call) -> tuple[list[Array], NDArray[np.int32]]:
        pencil = (chunk.dense_copy(device, at) for at in range(2))
        c, factor, pivots = Call(_REDUCED, *pencil).run(_plan_reduction, upper, work=0)
        found = solver(c, "U" if upper else "L", check=False)
        results = found if len(call.results) == 2 else [found]
        if len(call.results) == 2:
            v, trans = found.eigenvectors, "N" if upper else "C"
            solve_triangular(factor, v, upper=upper, trans=trans, out=v, check=False)
        pivots, failed = device.download(pivots), np.isnan(device.download(results[0])).any(axis=-1)
        stacks = [device.lend(x).reshape(-1, *x.shape[len(chunk.batch) :]) for x in results]
        return stacks, np.where(pivots, pivots, -1 * failed).ravel()

    with device.activated():
        refuse_capture(device, n)
    # C, the factor and V come on top of the hand-off's own copies.
    return in_chunks(call, device, work, check, CHUNK_BYTES // 2)


def _plan_reduction(
    plan: Plan, table: Table, a: View, b: View, c: View, factor: View, info: View, upper: bool
) -> None:
    if upper:
        a, b, c, factor = a.T, b.T, c.T, factor.T
    cholesky(plan, table, factor, b, info)
    reduce(plan, table, c, factor, a)
