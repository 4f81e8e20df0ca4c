"""Builds a plan once for each combination of layouts, and enqueues it."""

import functools
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from cholsolve.api.planner import Planned, Planner
from cholsolve.api.signature import Array, DType, Shape
from cholsolve.runtime.device import Device
from cholsolve.runtime.executor import Executable
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import PACK_BYTES, Axis, View
from cholsolve.tuning.active import active_table
from cholsolve.tuning.table import Table

# Called with a Plan, a Table, a view or None for each array, the scalars, and then the options.
Builder = Callable[..., None]

_Layout = tuple[Shape, Shape, DType, int]  # Shape, strides, dtype, address mod PACK_BYTES.


def executable_for(
    device: Device,
    build: Builder,
    arrays: Sequence[Array | None],
    ranks: tuple[int, ...],
    batch: Shape | None,
    scalars: Sequence[np.generic],
    options: tuple[Hashable, ...],
) -> Executable | Planned:
    """`build` sees only batches of matrices: an array of core rank 1 as a column, and one of rank 0
    as 1 x 1. They are all broadcast to `batch`, if that is given."""
    layouts = tuple([None if array is None else layout_of(array) for array in arrays])
    table = active_table(device.sm, device.name)
    kinds = tuple([scalar.dtype for scalar in scalars])
    return _executable(device, table, build, layouts, ranks, batch, kinds, options)


def layout_of(array: Array) -> _Layout:
    return array.shape, array.strides, array.dtype, array.data.ptr % PACK_BYTES


def enqueue(
    device: Device,
    build: Builder,
    arrays: Sequence[Array],
    ranks: tuple[int, ...],
    scalars: Sequence[np.generic] = (),
    options: tuple[Hashable, ...] = (),
) -> None:
    """One step of a function that takes several from the host."""
    executable = executable_for(device, build, arrays, ranks, None, scalars, options)
    executable.run([*(array.data.ptr for array in arrays), *scalars])


@functools.lru_cache(maxsize=512)
def _executable(
    device: Device,
    table: Table,
    build: Builder,
    layouts: tuple[_Layout | None, ...],
    ranks: tuple[int, ...],
    batch: Shape | None,
    scalars: tuple[DType, ...],
    options: tuple[Hashable, ...],
) -> Executable | Planned:
    def matrices(slot: int, shape: Shape, strides: Shape, dtype: DType, residue: int) -> View:
        view = View(slot, residue, dtype, tuple(map(Axis, shape, strides)))
        view = (view.as_scalars(), view.as_column(), view)[ranks[slot]]
        return view if batch is None else view.broadcast(batch)

    views = [layout and matrices(slot, *layout) for slot, layout in enumerate(layouts)]
    numbers = [Scalar(slot, dtype) for slot, dtype in enumerate(scalars, len(views))]
    plan = Plan(len(views) + len(numbers), device.resident_limit)

    def fill(table: Table) -> None:
        build(plan, table, *views, *numbers, *options)

    if isinstance(device, Planner):
        return device.planned(plan, table, [view for view in views if view], fill)
    fill(table)
    return Executable(plan, device)
