"""Gives results the strides that PyTorch's own have, on which compiled code relies."""

from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor


class Strided(NamedTuple):
    """A result, and the strides that it is to have, even along axes of length 1."""

    values: Tensor
    strides: list[int]

    def tensor(self) -> Tensor:
        x, strides = self
        if all(n == 1 or s == t for n, s, t in zip(x.shape, x.stride(), strides, strict=True)):
            return x.as_strided(x.shape, strides)
        return x.new_empty_strided(x.shape, strides).copy_(x)

    def fits(self, out: Tensor) -> bool:
        """For any other `out`, each operator has rules and warnings of its own."""
        x = self.values
        has_room = out.numel() == 0 or (out.shape == x.shape and 0 not in out.stride())
        return bool(has_room and out.dtype == x.dtype and out.device == x.device)

    def fill(self, out: Tensor) -> Tensor:
        x, strides = self
        if out.shape != x.shape:
            span = max((n * s for n, s in zip(x.shape, strides, strict=True)), default=1)
            out.resize_(span).as_strided_(x.shape, strides)
        return out.copy_(x)


def _dense_strides(shape: Iterable[int]) -> list[int]:
    strides = [1]
    for length in reversed([*shape]):
        strides.insert(0, strides[0] * length)
    return strides[1:]


def by_rows(x: Tensor) -> Strided:
    return Strided(x, _dense_strides(x.shape))


def by_columns(x: Tensor, pitch: int | None = None) -> Strided:
    """`pitch` is LAPACK's leading dimension."""
    *batch, rows, columns = x.shape
    *outer, column, row = _dense_strides((*batch, columns, pitch or rows))
    return Strided(x, [*outer, row, column])
