"""Batches of matrices in device memory. A view names a slot, not an address, so that a plan
made of views serves every call with the same layouts."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

DType = np.dtype[Any]
PACK_BYTES = 16  # The widest access that a kernel makes.
BATCH_AXES = 4
# A view as a kernel argument: Batch in kernels/core/view.cuh.
BATCH = np.dtype(
    [
        ("data", "u8"),
        ("strides", "i8", 2 + BATCH_AXES),
        *((name, "i4") for name in ("rows", "cols", "packed", "conj", "count")),
        ("extents", "u4", BATCH_AXES - 1),
    ]
)


class Axis(NamedTuple):
    extent: int
    stride: int  # In bytes; signed, and 0 to broadcast.


@dataclass(frozen=True)
class View:
    slot: int
    residue: int  # The slot's address modulo PACK_BYTES.
    dtype: DType
    axes: tuple[Axis, ...]  # Batch axes, then rows and columns.
    offset: int = 0  # In bytes.
    conjugated: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def batch(self) -> tuple[Axis, ...]:
        return self.axes[:-2]

    @property
    def count(self) -> int:
        return math.prod(axis.extent for axis in self.batch)

    @property
    def rows(self) -> int:
        return self.axes[-2].extent

    @property
    def cols(self) -> int:
        return self.axes[-1].extent

    @property
    def row_stride(self) -> int:
        return self.axes[-2].stride

    @property
    def col_stride(self) -> int:
        return self.axes[-1].stride

    @property
    def row_major(self) -> bool:
        """Whether neighbours in a row are closer in memory than neighbours in a column."""
        if self.rows == 1 or self.cols == 1:
            return self.rows == 1
        return abs(self.col_stride) <= abs(self.row_stride)

    @property
    def T(self) -> "View":
        return self.swapped(-2, -1)

    @property
    def H(self) -> "View":
        return self.T.conj()

    def conj(self) -> "View":
        return replace(self, conjugated=not self.conjugated)

    def op(self, trans: str) -> "View":
        return {"N": self, "T": self.T, "C": self.H}[trans]

    def __getitem__(self, key: tuple[slice, slice]) -> "View":
        return self.sliced(-2, key[0]).sliced(-1, key[1])

    def sliced(self, axis: int, part: slice) -> "View":
        axes = list(self.axes)
        extent, stride = axes[axis]
        taken = range(extent)[part]
        axes[axis] = Axis(len(taken), stride * taken.step)
        return replace(self, axes=tuple(axes), offset=self.offset + stride * taken.start)

    def swapped(self, first: int, second: int) -> "View":
        axes = list(self.axes)
        axes[first], axes[second] = axes[second], axes[first]
        return replace(self, axes=tuple(axes))

    def stacked(self, count: int, rows: int) -> "View":
        """Read the first `count` bands of `rows` rows as a new, last batch axis."""
        bands = Axis(count, rows * self.row_stride), Axis(rows, self.row_stride)
        return replace(self, axes=(*self.batch, *bands, self.axes[-1]))

    def as_column(self) -> "View":
        """Read the last axis as the rows of a one-column matrix."""
        return replace(self, axes=(*self.axes, Axis(1, 0)))

    def as_scalars(self) -> "View":
        """Read every axis as a batch axis, of 1 x 1 matrices."""
        return self.as_column().as_column()

    def broadcast(self, batch: tuple[int, ...]) -> "View":
        own = (Axis(1, 0),) * (len(batch) - len(self.batch)) + self.batch
        axes = [a if a.extent == n else Axis(n, 0) for a, n in zip(own, batch, strict=True)]
        return replace(self, axes=(*axes, *self.axes[-2:]))

    def aligned(self, size: int, *, ignoring: int | None = None) -> bool:
        """Whether every step along every axis, bar one, lands on a multiple of `size` bytes."""
        axes = list(self.axes)
        if ignoring is not None:
            del axes[ignoring]
        steps = [axis.stride for axis in axes if axis.extent > 1]
        return all(step % size == 0 for step in (self.residue + self.offset, *steps))

    @property
    def packed(self) -> int:
        """Bit 0 says that each row is a run of aligned 16-byte packs, and bit 1 each column."""
        return sum(
            1 << bit
            for bit, axis in enumerate((-1, -2))
            if self.axes[axis].stride == self.dtype.itemsize
            and self.aligned(PACK_BYTES, ignoring=axis)
        )

    def as_batch(self) -> tuple[object, ...]:
        """The fields of BATCH, with a null address."""
        batch = [*reversed(self.batch), *[Axis(1, 0)] * (BATCH_AXES - len(self.batch))]
        strides = [axis.stride // self.dtype.itemsize for axis in (*self.axes[-2:], *batch)]
        conjugated = self.conjugated and self.dtype.kind == "c"
        extents = [axis.extent for axis in batch[:-1]]
        return 0, strides, self.rows, self.cols, self.packed, conjugated, self.count, extents


def dense(slot: int, dtype: DType, shape: tuple[int, ...]) -> View:
    """The C-ordered view of a fresh allocation."""
    strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return View(slot, 0, dtype, tuple(map(Axis, shape, strides)))


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)
