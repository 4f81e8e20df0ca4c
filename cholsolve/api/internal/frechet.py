"""The derivative of a function of a Hermitian matrix, in one direction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cholsolve.api.gemm import gemm
from cholsolve.dispatch import Array, Call, Job, Signature
from cholsolve.dispatch.arrays import plus_adjoint
from cholsolve.dispatch.operation import operation


def frechet(gemm: Callable[..., Array], g: Array, v: Array, differences: Array) -> Array:
    inner = differences * gemm(v, gemm(g, v), trans_a="C")
    return plus_adjoint(gemm(gemm(v, inner), v, alpha=0.5, trans_b="C"))


@operation(Signature("a(n,n), g(n,n), w(n):real, v(n,n), differences(n,n):real -> derivative(n,n)"))
def frechet_derivative(
    a: Array, g: Array, w: Array, v: Array, differences: Array, *, function: str, p: float
) -> Any:
    """The gradient as one step from A and G, which spares its own derivative the way through the
    eigenvectors. The other operands are what is known of A already."""
    return Call(a, g, w, v, differences).steer(_compute)


@np.errstate(all="ignore")
def _compute(job: Job) -> Array:
    _, g, _, v, differences = job.inputs
    return frechet(gemm, g, v, differences)
