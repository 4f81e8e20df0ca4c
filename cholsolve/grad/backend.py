"""What the formulas need from an array library, so that each serves NumPy, CuPy and PyTorch.

A formula never reads a value on the host, and so never synchronizes.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from cholsolve.algorithms.chunks import CHUNK, cuts
from cholsolve.dispatch import Array, Shape
from cholsolve.dispatch.arrays import MATRIX_AXES


class Backend(NamedTuple):
    xp: Any  # The array library, for elementwise work.
    linalg: Any  # `cholsolve` or `cholsolve.torch`, for products and solves.
    cast: Callable[[Array, Any], Array]
    empty: Callable[[Array, Shape], Array]  # Of another array's dtype and device.
    eye: Callable[[Array], Array]  # Real, of a square matrix's order, precision and device.
    call: Callable[..., tuple[Array, ...]]  # Any operation, private ones too, by its name.
    is_handed_off: Callable[[str, Array], bool]  # In that family, a matrix of this one's shape.
    differentiated: bool  # Whether the gradient is itself going to be differentiated.


def is_complex(x: Array) -> bool:
    return bool(x.real.dtype != x.dtype)


def norm(xp: Any, x: Array, axis: int | tuple[int, int] = MATRIX_AXES) -> Array:
    """The root of the sum of squares, without squaring anything out of range. Keeps the axes."""
    size = abs(x)
    largest = xp.amax(size, axis=axis, keepdims=True)
    relative = size / xp.where(largest > 0, largest, 1)
    return largest * (relative * relative).sum(axis=axis, keepdims=True) ** 0.5


def anywhere(x: Array) -> Array:
    """In each matrix. Keeps the axes."""
    return x.any(axis=MATRIX_AXES, keepdims=True)


def ratio(xp: Any, x: Array, y: Array) -> Array:
    """0 / 0 is 0."""
    return xp.where(x == 0, 0, x / y)


def has_a_digit(error: Array, size: Array) -> Array:
    """Whether a gradient of this size is worth returning, given an estimate of its error."""
    return error <= size / 8


def nan_unless(xp: Any, exists: Array, gradient: Array) -> Array:
    """By a product, so that higher derivatives are NaN too. `exists` has shape (..., 1, 1)."""
    return gradient * xp.where(exists, xp.ones_like(gradient.real[..., :1, :1]), math.nan)


def without_derivative(backend: Backend, gradient: Array, result: Array, where: Array) -> Array:
    """The same values, whose derivative in the matrices `result` is NaN `where` that is true.

    The NaN is the slope of a root at 0. Unlike a constant one, it stays when a backward pass is
    differentiated in its cotangent, as `torch.autograd.functional.hvp` does.
    """
    if not backend.differentiated:
        return gradient
    entry = result.real[..., :1, :1]
    level = backend.cast(~where, entry.dtype)
    return gradient + ((0 * entry + level) ** 0.5 - level)


def broadcast_axes(full: Shape, shape: Shape) -> tuple[int, ...]:
    """The axes of `full` along which an array of `shape` is repeated."""
    padded = (1,) * (len(full) - len(shape)) + tuple(shape)
    return tuple(axis for axis in range(len(full)) if padded[axis] == 1 and full[axis] != 1)


def sum_to(x: Array, shape: Shape) -> Array:
    axes = broadcast_axes(x.shape, shape)
    return (x.sum(axis=axes) if axes else x).reshape(shape)


def in_chunks(backend: Backend, formula: Callable[..., Array], a: Array, *others: Array) -> Array:
    """`formula(a, *others)`, of a's shape, with the temporaries of one chunk at a time."""
    if math.prod(a.shape[:-2]) <= CHUNK:
        return formula(a, *others)
    whole = None
    for index in cuts(tuple(map(int, a.shape[:-2])), a.ndim):
        part = formula(*(x[index] for x in (a, *others)))
        if whole is None:
            whole = backend.empty(part, a.shape)
        whole[index] = part
        del part
    return whole
