"""A failed matrix with a zero cotangent gets a zero gradient, and adds none to a shared operand.

A matrix that succeeded is never masked. Its gradient for a zero cotangent is zero as it is, but the
derivative of that gradient is not: it is the Hessian at an optimum, and what `hvp` returns.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

from cholsolve.dispatch import Array, Core, Signature
from cholsolve.grad.backend import Backend, sum_to

Arrays = Sequence[Array | None]
_WHOLE_NUMBERS = "int32", "int64", "pivots"


def sparing_failures(
    backend: Backend,
    signature: Signature,
    formula: Callable[[Arrays, Arrays, Arrays], Arrays],
    inputs: Arrays,
    results: Arrays,
    cotangents: Arrays,
    shared: bool,
) -> Arrays:
    """`formula(inputs, results, cotangents)`. A matrix has failed if a result holds NaN or Inf.
    `shared` is whether an operand is broadcast."""
    xp, takes, gives = backend.xp, signature.operands, signature.results
    idle = reduce(and_, _each(lambda g, core: ~_any(g != 0, core), cotangents, gives, skip=True))

    def flawed(x: Array, core: Core) -> Array:
        return _any(~xp.isfinite(x), core)

    def zeros(x: Array, core: Core) -> Array:
        return xp.where(_for(idle, x, core), 0, x)

    if takes[-1].optional_axis is None:
        idle = idle & reduce(or_, _each(flawed, results, gives, skip=True))
        if backend.differentiated:  # The NaN inside the formula must not flow back either.
            inputs = _each(zeros, inputs, takes)
            results, cotangents = (_each(zeros, x, gives) for x in (results, cotangents))
    elif backend.differentiated or shared:
        # A solve or a product with NaN in one column has not failed in the others. So only the
        # entries go, and a gradient that is not finite without them shows a failed matrix.
        def finite(x: Array, core: Core) -> Array:
            return xp.where(_for(idle, x, core) & ~xp.isfinite(x), 0, x)

        def unless_failed(x: Array, core: Core) -> Array:
            return xp.where(_for(idle, x, core) & flawed(x, core)[..., None, None], 0, x)

        inputs, results = _each(finite, inputs, takes), _each(finite, results, gives)
        return _each(unless_failed, formula(inputs, results, cotangents), takes)
    return _each(zeros, formula(inputs, results, cotangents), takes)


def _each(
    function: Callable[[Array, Core], Array],
    arrays: Arrays,
    cores: Sequence[Core],
    skip: bool = False,
) -> list[Any]:
    """None and arrays of whole numbers stay as they are, or with `skip` are left out."""
    pairs = zip(arrays, cores, strict=False)
    marked = [(x, core, x is not None and core.kind not in _WHOLE_NUMBERS) for x, core in pairs]
    return [function(x, core) if real else x for x, core, real in marked if real or not skip]


def _any(x: Array, core: Core) -> Array:
    return x.any(axis=tuple(range(-len(core.axes), 0))) if core.axes else x


def _for(idle: Array, x: Array, core: Core) -> Array:
    """As a mask for x. A broadcast matrix is idle if it is so wherever it is used."""
    batch = x.shape[: x.ndim - len(core.axes)]
    mask = idle if batch == idle.shape else sum_to(~idle, batch) == 0
    return mask[(..., *(None,) * len(core.axes))]
