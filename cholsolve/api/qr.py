"""`qr`, `geqrf` and `orgqr`."""

import math
from typing import Any, NamedTuple

import nvtx

from cholsolve.algorithms import qr as algorithm
from cholsolve.api.call import ELEMENT_WORK, Array, Call
from cholsolve.api.rules import Shape, batch_with_vectors, require_matrices, require_qr_mode
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


class QRResult(NamedTuple):
    Q: Array
    R: Array


class ReflectorsResult(NamedTuple):
    h: Array
    tau: Array


def qr(a: Array, mode: str = "reduced") -> Any:
    """A = Q R, with orthonormal columns in Q and R upper triangular. Never waits.

    For `a` of shape (..., m, n), and k = min(m, n), the modes are NumPy's:

    "reduced"   (Q, R) of shapes (..., m, k) and (..., k, n)
    "complete"  (Q, R) of shapes (..., m, m) and (..., m, n)
    "r"         R alone, of shape (..., k, n)
    "raw"       (h, tau) as from `geqrf`, but with h transposed to (..., n, m)

    The diagonal of R is real, and has either sign.
    """
    with nvtx.annotate("qr", domain=NVTX_DOMAIN):
        require_qr_mode(mode)
        if mode == "raw":
            return _reflectors(a, transposed=True)
        call = Call(None, a=a)
        shape = call.inputs[0].shape
        work, (*batch, m, n) = _work(shape), shape
        k = m if mode == "complete" else min(m, n)
        wanted = None if mode == "r" else ((*batch, m, k), call.dtype)
        work += _work(wanted[0], n) if wanted else 0
        r, q, _ = call.run(_plan, (), shape=(*batch, k, n), work=work, more=[wanted])
        return r if mode == "r" else QRResult(q, r)


def geqrf(a: Array) -> ReflectorsResult:
    """Householder QR in LAPACK's format: returns (h, tau). Never waits.

    `h` has the shape (..., m, n) of `a`, with R on and above its diagonal. Below it, column j holds
    v[j + 1:] of the reflector I - tau[..., j] v v^H, where v[j] = 1. There are min(m, n) of them.
    """
    with nvtx.annotate("geqrf", domain=NVTX_DOMAIN):
        return _reflectors(a, transposed=False)


def orgqr(h: Array, tau: Array) -> Array:
    """The first min(m, n) columns of Q, from what `geqrf` returned; real or complex. Never waits.

    `h` has shape (..., m, n), and is read only below its diagonal. `tau` has shape (..., k) with
    k <= min(m, n), and Q is the product of those k reflectors. Batch axes broadcast.
    """
    with nvtx.annotate("orgqr", domain=NVTX_DOMAIN):
        call = Call(None, h=h, tau=tau)
        stored, scalars = call.inputs[0].shape, call.inputs[1].shape
        require_matrices("h", stored)
        cols = min(stored[-2:])
        if not scalars or scalars[-1] > cols:
            raise ValueError(
                f"h has shape {stored} and tau has shape {scalars}, but tau needs a last axis of "
                f"at most {cols} entries"
            )
        shape = (*batch_with_vectors("h", stored, "tau", scalars), stored[-2], cols)
        return call.run(_plan_orgqr, (), shape=shape, work=_work(shape))[0]


def _work(shape: Shape, reflectors: float = math.inf) -> int:
    require_matrices("a", shape)
    return math.prod(shape) * int(min(reflectors, *shape[-2:]) + ELEMENT_WORK)


def _reflectors(a: Array, transposed: bool) -> ReflectorsResult:
    call = Call(None, a=a)
    work, (*batch, m, n) = _work(call.inputs[0].shape), call.inputs[0].shape
    h, tau, _ = call.run(
        _plan_geqrf,
        (transposed,),
        shape=(*batch, n, m) if transposed else (*batch, m, n),
        work=work,
        more=[((*batch, min(m, n)), call.dtype)],
    )
    return ReflectorsResult(h, tau)


def _plan(plan: Plan, table: Table, a: View, r: View, q: View | None, _: None) -> None:
    algorithm.qr(plan, table, q, r, a.broadcast(r.shape[:-2]))


def _plan_geqrf(
    plan: Plan, table: Table, a: View, h: View, tau: View, _: None, transposed: bool
) -> None:
    algorithm.geqrf(
        plan, table, h.T if transposed else h, tau.as_column(), a.broadcast(h.shape[:-2])
    )


def _plan_orgqr(plan: Plan, table: Table, h: View, tau: View, q: View, _: None) -> None:
    batch = q.shape[:-2]
    algorithm.orgqr(plan, table, q, h.broadcast(batch), tau.as_column().broadcast(batch))
