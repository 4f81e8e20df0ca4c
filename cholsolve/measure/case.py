"""What an operation gives the benchmark: its operands, its routes and their residual."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from cholsolve.measure.inputs import normal
from cholsolve.measure.machine import Machine

Bound = tuple[Callable[[], Any], Callable[[Any], Any]]


class Problem(NamedTuple):
    op: str
    dtype: str
    batch: int
    n: int
    columns: int = 0

    def __str__(self) -> str:
        columns = f", {self.columns} columns" if self.columns else ""
        return f"{self.op} {self.dtype} {self.batch}x{self.n}{columns}"

    def flops(self, multiply_adds: float) -> float:
        return self.batch * multiply_adds * (8 if "complex" in self.dtype else 2)

    def right_hand_sides(self, xp: Any) -> Any:
        return normal(xp, (self.batch, self.n, self.columns), self.dtype, seed=1)


class Route(NamedTuple):
    """One way to get the result.

    `bind` takes copies of the operands and does all untimed set-up. It returns the timed call, and
    a function that afterwards turns what that call returned into the result. The call keeps
    alive whatever it has taken the address of.
    """

    kind: str  # "ours", "vendor", or a name for a column beside them.
    name: str
    bind: Callable[..., Bound]
    gated: bool = False  # A vendor's that must pass our gate, and so is not its reference.


class Case(NamedTuple):
    operands: tuple[Any, ...]
    routes: list[Route]
    residual: Callable[[Any], float]
    flops: float
    bytes: int  # Each input read once and each result written once.
    handed_off: bool = False  # Whether our call only passes the matrices on to cuSOLVER.
    gate: float = 10  # Our residual may be this many eps, or this many times the vendor's.

    def bind(self, route: Route) -> Bound:
        return route.bind(*(operand.copy() for operand in self.operands))

    def result(self, route: Route) -> Any:
        call, result_of = self.bind(route)
        return result_of(call())


# Makes one array of a call's results, for `residual`.
Join = Callable[..., Any]


def _joined(result: Any, convert: Callable[[Any], Any], join: Join | None) -> Any:
    return convert(result) if join is None else join(*map(convert, result))


def our_route(
    machine: Machine, function: Callable[..., Any], join: Join | None = None, arrays: int = 1
) -> Route:
    """A function of the first `arrays` operands."""

    def bind(*operands: Any) -> Bound:
        result_of = partial(_joined, convert=machine.theirs, join=join)
        return partial(function, *map(machine.ours, operands[:arrays])), result_of

    return Route("ours", "ours", bind)


def library_route(kind: str, function: Callable[..., Any], join: Join | None = None) -> Route:
    """A call that returns its result, such as one of `cupy.linalg`."""
    result_of = partial(_joined, convert=lambda x: x, join=join)
    return Route(kind, kind, lambda *operands: (lambda: function(*operands), result_of))


def torch_routes(
    machine: Machine, function: Callable[..., Any], join: Join | None = None
) -> list[Route]:
    """`function(torch, *tensors)` as a route, if PyTorch is there."""

    def bind(*operands: Any) -> Bound:
        tensors = [machine.torch.from_dlpack(operand) for operand in operands]
        result_of = partial(_joined, convert=machine.xp.from_dlpack, join=join)
        return lambda: function(machine.torch, *tensors), result_of

    return [] if machine.torch is None else [Route("torch", "torch", bind)]
