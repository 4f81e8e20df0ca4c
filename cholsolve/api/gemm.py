"""`gemm`."""

import math

import numpy as np
import nvtx

from cholsolve.algorithms.gemm import product
from cholsolve.api.call import ELEMENT_WORK, Array, Call
from cholsolve.api.rules import common_batch, require_matrices, require_trans
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def gemm(
    a: Array,
    b: Array,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    trans_a: str = "N",
    trans_b: str = "N",
    out: Array | None = None,
) -> Array:
    """Compute alpha op(A) op(B) + beta out. Never waits.

    op is the identity, the transpose or the conjugate transpose for "N", "T" or "C". op(A) has
    shape (..., m, k) and op(B) has shape (..., k, n), or is one vector (k,). Batch axes broadcast.
    `out` receives the result and may not overlap `a` or `b`; with `beta` 0 it is not read.
    """
    with nvtx.annotate("gemm", domain=NVTX_DOMAIN):
        require_trans("trans_a", trans_a)
        require_trans("trans_b", trans_b)
        call = Call(out, a=a, b=b)
        for name, scalar in ("alpha", alpha), ("beta", beta):
            if not isinstance(scalar, int | float | complex | np.number):
                raise TypeError(f"{name} must be a number on the host, not {type(scalar).__name__}")
            if isinstance(scalar, complex | np.complexfloating):
                call.dtype = np.result_type(call.dtype, 1j)
        if beta != 0 and out is None:
            raise ValueError(f"beta is {beta}, so out must be given: it is the matrix to add")

        a_shape, b_shape = call.inputs[0].shape, call.inputs[1].shape
        require_matrices("a", a_shape)
        require_matrices("b", b_shape, or_vector=True)
        m, k = a_shape[-2:] if trans_a == "N" else a_shape[:-3:-1]
        depth, *n = b_shape[-2:] if trans_b == "N" else b_shape[:-3:-1]
        if depth != k:
            raise ValueError(
                f"a has shape {a_shape} and b has shape {b_shape}, but op(a) has {k} columns and "
                f"op(b) has {depth} rows"
            )
        shape = (*common_batch(a_shape, b_shape), m, *n)
        reads_out = bool(beta != 0)
        return call.run(
            _plan,
            (trans_a, trans_b, reads_out),
            shape=shape,
            work=math.prod(shape) * (k + ELEMENT_WORK),
            scalars=(call.dtype.type(alpha), call.dtype.type(beta)),
            reads_out=reads_out,
        )[0]


def _plan(
    plan: Plan,
    table: Table,
    a: View,
    b: View,
    d: View,
    _info: None,
    alpha: Scalar,
    beta: Scalar,
    trans_a: str,
    trans_b: str,
    reads_out: bool,
) -> None:
    if len(b.axes) == 1:  # A column, whatever trans_b says.
        b, d = b.as_column().conj() if trans_b == "C" else b.as_column(), d.as_column()
    else:
        b = b.op(trans_b)
    batch = d.shape[:-2]
    a, b = a.op(trans_a).broadcast(batch), b.broadcast(batch)
    product(plan, table, d, a, b, alpha, beta if reads_out else None)
