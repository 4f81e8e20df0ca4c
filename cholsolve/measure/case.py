"""What an operation gives the benchmark. Each module of bench/operations defines:

shapes   gives (batch, n) or (batch, n, columns) for each row of a dtype
GATE     our residual may be this many eps, or this many times the vendor's
prepare  makes the Case for a Problem
"""

import importlib
import pkgutil
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from bench import operations as folder
from bench.machine import Machine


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


class Route(NamedTuple):
    """One way to get the result.

    `bind` takes copies of the operands and does all untimed set-up. It returns the timed call, and
    a function that afterwards turns what that call returned into the result. The call keeps
    alive whatever it has taken the address of.
    """

    kind: str  # "ours", "vendor", or a name for a column beside them.
    name: str
    bind: Callable[..., tuple[Callable[[], Any], Callable[[Any], Any]]]


class Case(NamedTuple):
    operands: tuple[Any, ...]
    routes: list[Route]
    residual: Callable[[Any], float]
    flops: float
    bytes: int  # Each input read once and each result written once.
    handed_off: bool = False  # Whether our call only passes the matrices on to CuPy.


def operations() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(folder.__path__)]
    return {name: importlib.import_module(f"{folder.__name__}.{name}") for name in names}


def prepare(machine: Machine, problem: Problem) -> Case:
    case: Case = operations()[problem.op].prepare(machine, problem)
    return case


# Makes one array of a call's results, for `residual`.
Join = Callable[..., Any]


def _joined(result: Any, convert: Callable[[Any], Any], join: Join | None) -> Any:
    return convert(result) if join is None else join(*map(convert, result))


def our_route(machine: Machine, function: Callable[..., Any], join: Join | None = None) -> Route:
    """A function of the first operand."""
    result_of = partial(_joined, convert=machine.theirs, join=join)
    return Route("ours", "ours", lambda a, *_: (partial(function, machine.ours(a)), result_of))


def library_route(kind: str, function: Callable[..., Any], join: Join | None = None) -> Route:
    """A call that returns its result, such as one of `cupy.linalg`."""
    result_of = partial(_joined, convert=lambda x: x, join=join)
    return Route(kind, kind, lambda *operands: (lambda: function(*operands), result_of))


def torch_routes(
    machine: Machine, function: Callable[..., Any], join: Join | None = None
) -> list[Route]:
    """`function(torch, *tensors)` as a route, if PyTorch is there."""

    def bind(*operands: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
        tensors = [machine.torch.from_dlpack(operand) for operand in operands]
        result_of = partial(_joined, convert=machine.xp.from_dlpack, join=join)
        return lambda: function(machine.torch, *tensors), result_of

    return [] if machine.torch is None else [Route("torch", "torch", bind)]


def sample(machine: Machine, extent: int, count: int) -> Any:
    """Evenly spread indices, the first and last among them."""
    return machine.xp.asarray(np.unique(np.linspace(0, extent - 1, count).round().astype(int)))


def sampled(machine: Machine, batch: Any) -> Any:
    """A copy of a few items in double precision."""
    return batch[sample(machine, len(batch), 8)].astype(np.result_type(batch.dtype, "f8"))


def sampled_rows(machine: Machine, matrices: Any) -> tuple[Any, Any]:
    """Some rows of some matrices in double precision, and those rows' numbers. There is a row from
    every tile up to order 32,768."""
    batch, n = matrices.shape[:2]
    which, rows = sample(machine, batch, max(2, 2**14 // n)), sample(machine, n, 512)
    return matrices[which[:, None], rows].astype(np.result_type(matrices.dtype, "f8")), rows


def frobenius(matrices: Any) -> Any:
    return (abs(matrices) ** 2).sum(axis=(1, 2)) ** 0.5


def solution_residual(machine: Machine, a: Any, b: Any, x: Any) -> float:
    """The largest backward error of A X = B."""
    rows, expected = sampled_rows(machine, a)[0], sampled_rows(machine, b)[0]
    solved = x[sample(machine, len(x), len(rows))].astype(rows.dtype)
    return float(
        (frobenius(rows @ solved - expected) / (frobenius(rows) * frobenius(solved))).max()
    )
