"""A call of a public function, given by the shapes of its arrays and not by their values."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from cholsolve.dispatch import INT32, OPERATIONS, Operation, Options, Outputs, Shape, Signature
from cholsolve.dispatch.planner import Planner
from cholsolve.runtime import Device, DType


class Request(NamedTuple):
    function: str
    shapes: tuple[Shape, ...]
    dtype: str
    given: Options  # The options that were named.

    def __str__(self) -> str:
        shapes = ("x".join(map(str, shape)) for shape in self.shapes)
        options = (f"{name}={value}" for name, value in self.given.items())
        return ", ".join([" ".join([self.function, *shapes]), self.dtype, *options])

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.function]

    @property
    def options(self) -> Options:
        return self.operation.default_options | self.given

    @property
    def unchecked(self) -> Options:
        """The options that were named, and by default no wait for a status."""
        return ({"check": False} if "check" in self.options else {}) | self.given

    @property
    def signature(self) -> Signature:
        return self.operation.describe(**self.options)

    @property
    def outputs(self) -> Outputs:
        operands = (SimpleNamespace(shape=shape, dtype=dtype) for shape, dtype in self._operands())
        return self.signature.outputs(*operands)

    def _operands(self) -> list[tuple[Shape, DType]]:
        pairs = zip(self.signature.operands, self.shapes, strict=True)
        return [(shape, INT32 if core.kind else np.dtype(self.dtype)) for core, shape in pairs]

    def plan(self, like: Device) -> Planner:
        """Follow the real call on C-ordered arrays, with nothing allocated, compiled or run."""
        return Planner(like).follow(lambda device: self._call(device.empty))

    def _call(self, empty: Callable[[Shape, DType], object]) -> None:
        options = self.options
        if options.get("beta"):  # The one option with which `out` is an input too.
            options["out"] = empty(*self.outputs.results[0])
        self.operation.apply([empty(*operand) for operand in self._operands()], options)
