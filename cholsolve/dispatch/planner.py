"""A device that allocates and runs nothing. It keeps the plans that the real call path builds."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from cholsolve.algorithms.chunks import chunk_count, merge_batch_axes
from cholsolve.dispatch.placement import NATIVE
from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.device import Device
from cholsolve.runtime.plan import Launch, Plan
from cholsolve.runtime.view import DType, View, ceil_div, dense
from cholsolve.tuning.table import Row, Table

_ALIGNMENT = 256  # Of an allocation on a card.
_MOST_LAUNCHES = 50_000  # Of a plan, which takes time and memory for each.
_MOST_BYTES = 2**40  # No card holds more, so a larger call is given up sooner.
_STREAM = SimpleNamespace(is_capturing=lambda: False)


class Outline:
    """A C-ordered array with no memory behind it."""

    def __init__(self, device: "Planner", shape: tuple[int, ...], dtype: DType, at: int) -> None:
        self.device, self.shape, self.dtype, self.ndim = device, shape, dtype, len(shape)
        self.strides = tuple(axis.stride for axis in dense(0, dtype, shape).axes)
        self.data = SimpleNamespace(ptr=at)


NATIVE[Outline] = lambda array: array.device


class Planned(NamedTuple):
    """Stands where an Executable would."""

    device: "Planner"
    plan: Plan
    rows: dict[int, Row]  # That chose each tuned kernel, by the launch's place among the steps.
    chunks: int

    def run(self, values: list[Any]) -> None:
        self.device.plans.append(self)


class _Stopped(BaseException):
    """What the call does next depends on values."""


class Planner:
    """Plans as `like` would."""

    work_limit = math.inf

    def __init__(self, like: Device) -> None:
        self.name, self.sm, self.resident_limit = like.name, like.sm, like.resident_limit
        self.plans: list[Planned] = []
        self.stopped_by: Literal["read", "hand-off"] | None = None
        self._next_address = _ALIGNMENT

    def __str__(self) -> str:
        return self.name

    def follow(self, call: Callable[[Device], object]) -> "Planner":
        """Follow `call`, which is given this device, until it ends or needs values."""
        with suppress(_Stopped):
            call(self)
        return self

    def kernels(self) -> list[Kernel]:
        steps = (step for planned in self.plans for step in planned.plan.steps)
        return list(dict.fromkeys(step.kernel for step in steps if isinstance(step, Launch)))

    def rows(self) -> list[Row]:
        return [*{row.key: row for planned in self.plans for row in planned.rows.values()}.values()]

    def planned(
        self, plan: Plan, table: Table, views: Sequence[View], build: Callable[[Table], None]
    ) -> Planned:
        """Have `build` fill `plan`, and note which row of `table` each launch comes from."""
        could_run = self._next_address <= _MOST_BYTES
        plan.most_launches = _MOST_LAUNCHES if could_run else _MOST_LAUNCHES // 10
        found: dict[int, list[Row]] = {}
        build(table.watched(lambda row: found.setdefault(len(plan.steps), []).append(row)))
        latest: dict[Kernel, Row] = {}
        rows = {}
        for at, step in enumerate(plan.steps):
            for row in found.get(at, ()):
                latest |= dict.fromkeys(row.config.instantiations(np.dtype(row.dtype)), row)
            if isinstance(step, Launch) and step.kernel in latest:
                rows[at] = latest[step.kernel]
        alike = [view for view in views if view.shape[:-2] == views[0].shape[:-2]]
        chunks = max(1, chunk_count(merge_batch_axes(alike)[0].shape[:-2]))
        # Vectors that share a matrix may go as the columns of one, however many they are.
        launches = Counter(step.kernel for step in plan.steps if isinstance(step, Launch))
        return Planned(self, plan, rows, min(chunks, max(launches.values(), default=0)))

    def activated(self) -> AbstractContextManager[object]:
        return nullcontext()

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Outline:
        outline = Outline(self, shape, dtype, self._next_address)
        self._next_address += _ALIGNMENT * ceil_div(math.prod(shape) * dtype.itemsize, _ALIGNMENT)
        return outline

    def upload(self, array: NDArray[Any]) -> Outline:
        return self.empty(array.shape, array.dtype)

    def download(self, array: Outline) -> NoReturn:
        self.stopped_by = "read"
        raise _Stopped

    def current_stream(self) -> Any:
        return _STREAM

    def library(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def lend(self, array: Outline) -> NoReturn:
        self.stopped_by = "hand-off"
        raise _Stopped

    def _never(self, *_: Any, **__: Any) -> NoReturn:
        raise AssertionError("nothing runs on a Planner")

    load = new_stream = record = wait = keep_for_graph = reclaim = _never
