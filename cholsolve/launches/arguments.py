"""Views and configurations as kernel arguments. The structs mirror kernels/core/view.cuh."""

import itertools
from typing import Any

import numpy as np

from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.plan import Argument, Pointer
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config

BATCH_AXES = 4
INDEX = np.dtype(np.int32)  # Of pivots.
MAX_EXTENT = 2**30  # Of a matrix: kernels number rows and columns with an int.

_LAYOUT = np.dtype([("strides", "i8", 2 + BATCH_AXES), ("packed", "i4"), ("conj", "i4")])
_BATCH = np.dtype([("count", "u4"), ("extents", "u4", BATCH_AXES - 1)])

# How many flags follow the shape in each template: which operands are row-major.
_LAYOUT_FLAGS = {"potrf_panel": 1, "trsm_vector": 1, "trsm_tile": 2, "gemm": 2}


def instantiate(config: Config, dtype: np.dtype[Any], *flags: bool) -> Kernel:
    numbers = ", ".join(map(str, config[1:7]))
    shape = f"Tiling<{numbers}, Engine::{config.engine}>"
    return Kernel(config.kernel, (dtype.name, shape, *(str(flag).lower() for flag in flags)))


def instantiations(config: Config, dtype: np.dtype[Any]) -> list[Kernel]:
    """The kernels that a configuration may launch, one for each combination of layouts."""
    flags = itertools.product((True, False), repeat=_LAYOUT_FLAGS.get(config.kernel, 0))
    return [instantiate(config, dtype, *combination) for combination in flags]


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)


def small_grid(config: Config, count: int) -> int:
    """The blocks for `count` matrices that each take a thread, part of a warp or a block."""
    threads = 32 * config.warps
    per_block = {"thread": threads, "warp": threads // config.rows, "block": 1}
    return ceil_div(count, per_block[config.kernel.partition("_")[2]])


def integers(*values: int) -> list[np.int32]:
    return [np.int32(value) for value in values]


def pointer(view: View | None) -> Pointer | None:
    # An empty view may start outside its array.
    return None if view is None or 0 in view.shape else Pointer(view.slot, view.offset)


def packed(view: View) -> int:
    return view.packed_rows | view.T.packed_rows << 1


def matrices(view: View | None, *, in_bytes: bool = False) -> tuple[Argument, Argument]:
    """A view as a pointer and a Layout."""
    if view is None:
        return None, _struct(_LAYOUT, 0, 0, 0)
    unit = 1 if in_bytes else view.dtype.itemsize
    strides = [axis.stride // unit for axis in (*view.axes[-2:], *reversed(view.batch))]
    strides += [0] * (BATCH_AXES - len(view.batch))
    conjugated = view.conjugated and view.dtype.kind == "c"
    return pointer(view), _struct(_LAYOUT, strides, packed(view), conjugated)


def batch(view: View) -> np.void:
    extents = [axis.extent for axis in reversed(view.batch)] + [1] * BATCH_AXES
    return _struct(_BATCH, view.count, extents[: BATCH_AXES - 1])


def _struct(dtype: np.dtype[np.void], *fields: object) -> np.void:
    value: np.void = np.array([fields], dtype)[0]
    return value
