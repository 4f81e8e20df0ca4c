"""A plan: launches on two lanes, with explicit waits between them. It holds no addresses and
makes no decisions, so one plan serves every call with the same layouts."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from cholsolve.runtime.compiler import Kernel
from cholsolve.runtime.view import View, dense


class Pointer(NamedTuple):
    slot: int
    offset: int


class Scalar(NamedTuple):
    """An argument whose value comes with each call."""

    slot: int
    dtype: np.dtype[Any]


# None is a null pointer. Python numbers are left out: they have no size to check.
Argument = Pointer | Scalar | np.generic | None


class Launch(NamedTuple):
    lane: int
    kernel: Kernel
    blocks: int
    arguments: tuple[Argument, ...]


class Wait(NamedTuple):
    lane: int
    other: int


class Phase(NamedTuple):
    """Opens a profiler range, or without a name closes the innermost."""

    name: str | None


class Lane(NamedTuple):
    plan: "Plan"
    number: int

    def launch(self, kernel: Kernel, blocks: int, *arguments: Argument) -> None:
        if blocks:
            self.plan.steps.append(Launch(self.number, kernel, blocks, arguments))

    def wait(self, other: "Lane") -> None:
        self.plan.steps.append(Wait(self.number, other.number))


class Plan:
    """The caller's arrays and scalars fill the first `slots` slots; scratch takes the next."""

    def __init__(self, slots: int) -> None:
        self.steps: list[Launch | Wait | Phase] = []
        self.scratch_bytes: dict[str, int] = {}
        self._slots = slots

    @property
    def main(self) -> Lane:
        """The caller's stream."""
        return Lane(self, 0)

    @property
    def urgent(self) -> Lane:
        """A stream of higher priority, which must wait for `main` before it starts."""
        return Lane(self, 1)

    def scratch(self, purpose: str, size: int) -> int:
        """A slot of at least `size` bytes. Asking again for one purpose gives the same memory."""
        self.scratch_bytes[purpose] = max(size, self.scratch_bytes.get(purpose, 0))
        return self._slots + list(self.scratch_bytes).index(purpose)

    def scratch_view(self, purpose: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
        """The same, as a C-ordered array."""
        return dense(self.scratch(purpose, math.prod(shape) * dtype.itemsize), dtype, shape)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self.steps.append(Phase(name))
        yield
        self.steps.append(Phase(None))
