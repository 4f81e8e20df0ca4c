"""Puts a user's call in place of our route in one of the benchmark's cases."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cholsolve.dispatch.signature import Core, Shape
from cholsolve.measure.case import Bound, Case, Problem, Route
from cholsolve.measure.cases import prepare
from cholsolve.measure.machine import Machine
from cholsolve.measure.request import Request


class NoRouteError(ValueError):
    """There is nothing to time this call against."""


class Adapter:
    """In a case, each array has one batch axis, and a vector operand is a matrix."""

    def __init__(self, machine: Machine, request: Request) -> None:
        self.machine, self.xp, self.request = machine, machine.xp, request
        self.options, self.dtype, self.sizes = request.options, request.dtype, request.outputs.sizes
        if "check" in self.options:  # The vendor's routes never wait for a status.
            self.options["check"] = request.given.get("check", False)
        self.batch = math.prod(request.outputs.batch)
        self.shapes = [self._flat(core) for core in request.signature.operands]

    def _flat(self, core: Core) -> Shape:
        return self.batch, *(self.sizes.get(axis, 1) for axis in core.axes)

    def problem(self, op: str, columns: int | None = None) -> Problem:
        columns = self.sizes.get("k?", 1) if columns is None else columns
        return Problem(op, self.dtype, self.batch, self.shapes[0][1], columns)

    def case(self, op: str, columns: int | None = None) -> Case:
        return prepare(self.machine, self.problem(op, columns))

    def ours(
        self,
        result: Callable[..., Any] = lambda first, *_: first,
        arrange: Callable[..., Sequence[Any]] = lambda *operands: operands,
    ) -> Route:
        """`arrange` makes the call's arrays from the case's operands, and `result` makes what the
        case's residual takes from the call's results."""
        machine, request = self.machine, self.request

        def result_of(results: Sequence[Any]) -> Any:
            pairs = zip(results, request.signature.results, strict=True)
            return result(*(machine.theirs(x).reshape(self._flat(core)) for x, core in pairs))

        def bind(*operands: Any) -> Bound:
            pairs = zip(arrange(*operands), request.shapes, strict=False)
            arrays = [machine.ours(x.copy().reshape(shape)) for x, shape in pairs]
            return partial(request.operation.apply, arrays, self.options), result_of

        return Route("ours", "ours", bind)

    def through(self, case: Case, *how: Callable[..., Any]) -> Case:
        """`case`, with the route `ours(*how)`."""
        return case._replace(routes=[self.ours(*how), *case.routes[1:]])

    def joining(self, case: Case) -> Callable[..., Any]:
        """What the case makes of the results of its own call."""
        result_of = case.routes[0].bind(*case.operands)[1]

        def join(*results: Any) -> Any:
            arrays = tuple(self.machine.ours(x.copy()) for x in results)
            return result_of(arrays if len(arrays) > 1 else arrays[0])

        return join

    def like(self, op: str, columns: int = 0) -> Case:
        """A case whose own call has the same results."""
        case = self.case(op, columns)
        return self.through(case, self.joining(case))

    def own_case(self) -> Case:
        """The case of the function's name, if it can have these operands and results."""
        request, plain = self.request, self.request._replace(given={})
        wanted = [self._flat(core) for core in request.signature.results]
        for name, value in request.given.items():
            alone = request._replace(given={name: value})
            # The effect of an option that leaves the signature alone cannot be seen from here.
            changed = name != "check" and alone.options != plain.options
            if changed and alone.signature is plain.signature:
                raise NoRouteError(f"there is no vendor route for {name}={value}")
        for columns in dict.fromkeys(shape[-1] for shape in reversed(self.shapes)):
            case = self.case(request.function, columns)
            if [x.shape for x in case.operands[: len(self.shapes)]] != self.shapes:
                continue
            results = case.bind(case.routes[0])[0]()
            if [x.shape for x in (results if isinstance(results, tuple) else [results])] == wanted:
                return self.through(case, self.joining(case))
        raise NoRouteError(f"there is no vendor route for these shapes and options of {request}")


def op(matrices: Any, trans: str) -> Any:
    turned = matrices if trans == "N" else matrices.swapaxes(-1, -2)
    return turned.conj() if trans == "C" else turned
