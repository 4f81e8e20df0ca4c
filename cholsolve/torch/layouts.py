"""Gives results the strides that PyTorch's own have, on which compiled code relies."""

import functools

from torch import Tensor

from cholsolve.dispatch import Shape

# A result, and the strides that it is to have, even along axes of length 1.
Strided = tuple[Tensor, Shape]


@functools.lru_cache(maxsize=1024)
def row_major(shape: Shape) -> Shape:
    strides = [1]
    for length in reversed(shape):
        strides.insert(0, strides[0] * length)
    return tuple(strides[1:])


@functools.lru_cache(maxsize=1024)
def column_major(shape: Shape, pitch: int | None = None) -> Shape:
    """`pitch` is LAPACK's leading dimension."""
    *batch, rows, columns = shape
    *outer, column, row = row_major((*batch, columns, pitch or rows))
    return *outer, row, column


def by_columns(x: Tensor) -> Strided:
    return x, column_major(x.shape)


def restrided(result: Strided) -> Tensor:
    x, strides = result
    if x.stride() == strides:
        return x
    for length, actual, wanted in zip(x.shape, x.stride(), strides, strict=True):
        if length != 1 and actual != wanted:
            return x.new_empty_strided(x.shape, strides).copy_(x)
    return x.as_strided(x.shape, strides)


def fits(result: Strided, out: Tensor) -> bool:
    """For any other `out`, each operator has rules and warnings of its own."""
    x, _ = result
    has_room = out.numel() == 0 or (out.shape == x.shape and 0 not in out.stride())
    return bool(has_room and out.dtype == x.dtype and out.device == x.device)


def fill(result: Strided, out: Tensor) -> Tensor:
    x, strides = result
    if out.shape != x.shape:
        span = max((n * s for n, s in zip(x.shape, strides, strict=True)), default=1)
        out.resize_(span).as_strided_(x.shape, strides)
    return out.copy_(x)
