"""`cho_logdet` and `cho_update`."""

import math
from typing import Any

import numpy as np
import nvtx

from cholsolve.algorithms import cholesky as algorithm
from cholsolve.api.call import ELEMENT_WORK, Array, Call
from cholsolve.api.habits import reads_habits
from cholsolve.api.rules import (
    raise_if_not_positive,
    refuse_scipy_pair,
    require_square,
    solution_shape,
)
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def cho_logdet(factor: Array) -> Array:
    """log det A, real and of the batch's shape, from either Cholesky factor of A. Never waits.

    Only the diagonal is read. A failed factor gives NaN.
    """
    with nvtx.annotate("cho_logdet", domain=NVTX_DOMAIN):
        refuse_scipy_pair("cho_logdet(c)", factor)
        call = Call(None, factor=factor)
        shape = call.inputs[0].shape
        require_square("factor", shape)
        real, work = np.finfo(call.dtype).dtype, math.prod(shape[:-1]) * ELEMENT_WORK
        return call.run(_plan_logdet, (call.dtype,), shape=shape[:-2], dtype=real, work=work)[0]


@reads_habits
def cho_update(
    factor: Array, v: Array, *, upper: bool = False, downdate: bool = False, check: bool = True
) -> Array:
    """The factor of A + V V^H, or with `downdate` of A - V V^H, from that of A, in O(k n^2).

    `factor` has shape (..., n, n), with a real diagonal; it is never changed. `v` has shape
    (..., n, k) or is one vector (n,). Batch axes broadcast. `upper`, `check` and failures are as
    for `cholesky` of the new matrix.
    """
    with nvtx.annotate("cho_update", domain=NVTX_DOMAIN):
        refuse_scipy_pair("cho_update(c, v, upper=not lower)", factor)
        call = Call(None, factor=factor, v=v)
        old, vectors = call.inputs[0].shape, call.inputs[1].shape
        batch, _ = solution_shape("factor", old, vectors, b_name="v")
        shape = batch + old[-2:]
        new, info = call.run(
            _plan_update,
            (bool(upper), bool(downdate)),
            shape=shape,
            work=math.prod(shape) * (1 + math.prod(vectors[-2:][1:])) * ELEMENT_WORK,
            info_shape=batch if check else None,
            check=check,
        )
        raise_if_not_positive(info, f" after the {'downdate' if downdate else 'update'}")
        return new


def _plan_logdet(
    plan: Plan, table: Table, factor: View, result: View, _: None, dtype: np.dtype[Any]
) -> None:
    algorithm.logdet(plan, result.as_scalars(), factor.broadcast(result.shape), dtype)


def _plan_update(
    plan: Plan,
    table: Table,
    old: View,
    v: View,
    new: View,
    info: View | None,
    upper: bool,
    downdate: bool,
) -> None:
    batch = new.shape[:-2]
    old, v = old.broadcast(batch), (v.as_column() if len(v.axes) == 1 else v).broadcast(batch)
    if upper:  # U^T is the lower factor of conj(A).
        old, new, v = old.T, new.T, v.conj()
    algorithm.cho_update(plan, new, old, v, info and info.as_scalars(), downdate)
