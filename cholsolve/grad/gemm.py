"""The gradients of `gemm`, and the summed product in which every two-operand formula ends."""

import math

import cholsolve
from cholsolve.dispatch import Array, Shape
from cholsolve.dispatch.arrays import transpose
from cholsolve.grad.backend import Backend, broadcast_axes, sum_to
from cholsolve.grad.rules import Step, rule

# Products of up to this many times their operands' size are formed in full and then summed, which
# keeps a large batch of small matrices parallel.
_MAX_GROWTH = 16


def outer(
    backend: Backend,
    p: Array,
    q: Array,
    batch: Shape,
    *,
    alpha: complex = 1,
    conj_p: bool = False,
    conj_q: bool = True,
) -> Array:
    """alpha P Q^T, with either conjugated, summed to the batch shape `batch`."""
    ndim = max(p.ndim, q.ndim)
    p, q = (x[(None,) * (ndim - x.ndim)] for x in (p, q))
    (m, k), n = p.shape[-2:], q.shape[-2]
    axes = broadcast_axes(p.shape[:-2], batch)
    if axes and m * n > _MAX_GROWTH * (m + n) * k:
        # One large matrix shared by many vectors: a product for each would not fit in memory.
        p, q = (_side_by_side(backend, x, axes) for x in (p, q))
    product = backend.linalg.gemm(
        transpose(p) if conj_p else p,
        q,
        alpha=alpha,
        trans_a="C" if conj_p else "N",
        trans_b="C" if conj_q else "T",
    )
    return sum_to(product, (*batch, m, n))


def _side_by_side(backend: Backend, x: Array, axes: tuple[int, ...]) -> Array:
    """The matrices along these batch axes as the columns of one, which leaves the axes at 1."""
    columns = x.shape[-1] * math.prod([x.shape[axis] for axis in axes])
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape[:-1])]
    moved = backend.xp.moveaxis(x, axes, tuple(range(-len(axes), 0)))
    return moved.reshape((*shape, columns))


@rule(cholsolve.gemm, inputs=2, spare_failures=True)
def gemm(backend: Backend, step: Step, g: Array) -> tuple[Array | None, Array | None]:
    """The gradient of op(A) is conj(alpha) G op(B)^H, and that of op(B) likewise."""
    (a, b), wanted = step.inputs, [operand.wanted for operand in step.operands]
    alpha, trans_a, trans_b = (step.options[name] for name in ("alpha", "trans_a", "trans_b"))
    # Conjugates aside, the result is P Q^T.
    p, q = a if trans_a == "N" else transpose(a), transpose(b) if trans_b == "N" else b
    agree = (trans_a == "C") == (trans_b == "C")

    def of(x: Array, g: Array, other: Array, conjugated: bool) -> Array:
        scale = alpha if conjugated else alpha.conjugate()
        return outer(
            backend, g, transpose(other), x.shape[:-2], alpha=scale, conj_p=conjugated, conj_q=agree
        )

    ga = gb = None
    if wanted[0]:
        ga = of(p, g, q, trans_a == "C")
        ga = ga if trans_a == "N" else transpose(ga)
    if wanted[1]:
        gb = of(q, transpose(g), p, trans_b == "C")
        gb = transpose(gb) if trans_b == "N" else gb
    return ga, gb
