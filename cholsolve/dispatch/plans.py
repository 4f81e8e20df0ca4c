"""Builds a plan once for each combination of layouts, and enqueues it."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from cholsolve.dispatch.planner import Planner
from cholsolve.dispatch.signature import Array, DType, Shape
from cholsolve.runtime.device import Device
from cholsolve.runtime.executor import Executable
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import PACK_BYTES, Axis, View
from cholsolve.tuning.active import active_table
from cholsolve.tuning.table import Table

# Called with a Plan, a Table, a view or None for each array, the scalars, and then the options.
Builder = Callable[..., None]

_Layout = tuple[Shape, Shape, DType, int]  # Shape, strides, dtype, address mod PACK_BYTES.


# By CUresult: the grid of a cooperative launch is too large, or there are no such launches.
_REFUSALS = 720, 801
# Devices that have refused one. A partition of a card, as under MPS, may have fewer
# multiprocessors than it reports.
_refusing: set[Device] = set()


class Runnable(Protocol):
    def run(self, values: list[Any]) -> None: ...


class Cooperative(NamedTuple):
    """A plan with cooperative launches, and one with none that replaces it after a refusal.

    The second starts from the beginning, so the first must not work in place.
    """

    device: Device
    first: Executable
    second: Callable[[], Runnable]

    def run(self, values: list[Any]) -> None:
        if self.device not in _refusing:
            try:
                return self.first.run(values)
            except RuntimeError as error:
                if getattr(error, "status", None) not in _REFUSALS:
                    raise
            _refusing.add(self.device)
        return self.second().run(values)


def executable_for(
    device: Device,
    build: Builder,
    arrays: Sequence[Array | None],
    ranks: tuple[int, ...],
    batch: Shape | None,
    scalars: Sequence[np.generic],
    options: tuple[Hashable, ...],
) -> Runnable:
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
) -> Runnable:
    def matrices(slot: int, shape: Shape, strides: Shape, dtype: DType, residue: int) -> View:
        view = View(slot, residue, dtype, tuple(map(Axis, shape, strides)))
        view = (view.as_scalars(), view.as_column(), view)[ranks[slot]]
        return view if batch is None else view.broadcast(batch)

    views = [layout and matrices(slot, *layout) for slot, layout in enumerate(layouts)]
    numbers = [Scalar(slot, dtype) for slot, dtype in enumerate(scalars, len(views))]
    slots = len(views) + len(numbers)

    def fill(plan: Plan, table: Table) -> None:
        build(plan, table, *views, *numbers, *options)

    def loaded(resident_limit: int) -> Executable:
        fill(plan := Plan(slots, resident_limit), table)
        return Executable(plan, device)

    if isinstance(device, Planner):
        plan, given = Plan(slots, device.resident_limit), [view for view in views if view]
        return device.planned(plan, table, given, functools.partial(fill, plan))
    executable = loaded(0 if device in _refusing else device.resident_limit)
    if not executable.is_cooperative:
        return executable
    return Cooperative(device, executable, functools.cache(lambda: loaded(0)))
