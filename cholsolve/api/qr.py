"""The QR factorization, whole or as Householder reflectors."""

import math
from typing import Any, NamedTuple

from cholsolve.algorithms import qr as algorithm
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.operation import operation
from cholsolve.dispatch.options import choose
from cholsolve.dispatch.signature import Array, Signature
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


class QRResult(NamedTuple):
    Q: Array
    R: Array


class ReflectorsResult(NamedTuple):
    h: Array
    tau: Array


_MODES = {
    "reduced": Signature("a(m,n) -> q(m,minmn), r(minmn,n)", QRResult),
    "complete": Signature("a(m,n) -> q(m,m), r(m,n)", QRResult),
    "r": Signature("a(m,n) -> r(minmn,n)"),
    "raw": Signature("a(m,n) -> h(n,m), tau(minmn)", ReflectorsResult),
}


@operation(lambda mode: choose("mode", mode, _MODES))
def qr(a: Array, mode: str = "reduced") -> Any:
    """Factor A = Q R, with orthonormal columns in Q and R upper triangular. Never synchronizes.

    Args:
        a: Shape (..., m, n).
        mode: What to return, as in NumPy.

    Returns:
        By `mode`, with k = min(m, n):

            "reduced"   (Q, R), of shapes (..., m, k) and (..., k, n)
            "complete"  (Q, R), of shapes (..., m, m) and (..., m, n)
            "r"         R alone, of shape (..., k, n)
            "raw"       (h, tau) as from `geqrf`, but with h transposed to (..., n, m)

        The diagonal of R is real, and of either sign. No matrix fails, whatever its rank.

    Example:
        >>> q, r = cholsolve.qr([[3], [4]])
        >>> q
        array([[-0.6],
               [-0.8]])
        >>> r
        array([[-5.]])
    """
    call = Call(choose("mode", mode, _MODES), a)
    if mode == "raw":
        return call.run(_plan_geqrf, True, work=_work(call))
    if mode == "r":
        return call.run(_plan_r, work=_work(call))
    return call.run(_plan, work=_work(call) + call.work(call.sizes["minmn"]))


def _work(call: Call) -> int:
    return call.work(call.sizes["minmn"], math.prod(call.inputs[0].shape))


def _plan(plan: Plan, table: Table, a: View, q: View, r: View) -> None:
    algorithm.qr(plan, table, q, r, a)


def _plan_r(plan: Plan, table: Table, a: View, r: View) -> None:
    algorithm.qr(plan, table, None, r, a)


_GEQRF = Signature("a(m,n) -> h(m,n), tau(minmn)", ReflectorsResult)


@operation(_GEQRF)
def geqrf(a: Array) -> ReflectorsResult:
    """Factor A = Q R in LAPACK's format, with Q as a product of reflectors. Never synchronizes.

    Args:
        a: Shape (..., m, n).

    Returns:
        (h, tau), of shapes (..., m, n) and (..., min(m, n)). R is on and above the diagonal of `h`.
        Below it, column j holds v[j + 1:] of the reflector I - tau[..., j] v v^H, where v[j] = 1.
        No matrix fails, whatever its rank.

    Example:
        >>> h, tau = cholsolve.geqrf([[3], [4]])
        >>> h
        array([[-5. ],
               [ 0.5]])
        >>> tau
        array([1.6])
    """
    call = Call(_GEQRF, a)
    result: ReflectorsResult = call.run(_plan_geqrf, False, work=_work(call))
    return result


def _plan_geqrf(plan: Plan, table: Table, a: View, h: View, tau: View, transposed: bool) -> None:
    algorithm.geqrf(plan, table, h.T if transposed else h, tau, a)


_ORGQR = Signature("h(m,n), tau(k) -> q(m,minmn)")


@operation(_ORGQR)
def orgqr(h: Array, tau: Array) -> Array:
    """Form Q = H_0 H_1 ... from the reflectors of `geqrf`, real or complex. Never synchronizes.

    Args:
        h: Shape (..., m, n). Only the part below the diagonal is read.
        tau: Shape (..., k), with k <= min(m, n): Q is the product of that many reflectors. Its
            batch axes broadcast with those of `h`.

    Returns:
        The first min(m, n) columns of Q, of shape (..., m, min(m, n)). No matrix fails.

    Example:
        >>> cholsolve.orgqr(*cholsolve.geqrf([[3], [4]]))
        array([[-0.6],
               [-0.8]])
    """
    call = Call(_ORGQR, h, tau)
    if call.sizes["k"] > (most := call.sizes["minmn"]):
        raise ValueError(
            f"h has shape {call.inputs[0].shape} and tau has shape {call.inputs[1].shape}, but tau "
            f"needs a last axis of at most {most} entries"
        )
    return call.run(_plan_orgqr, work=call.work(most))


def _plan_orgqr(plan: Plan, table: Table, h: View, tau: View, q: View) -> None:
    algorithm.orgqr(plan, table, q, h, tau)
