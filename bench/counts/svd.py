"""The budgets of the SVD past Jacobi's orders."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bench.counts.counters import SM, Count, worst
from cholsolve.dispatch import Shape
from cholsolve.dispatch.planner import Planner
from cholsolve.emulator.device import Emulator
from cholsolve.measure.request import Request
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.tuning.table import DTYPES

_FUNCTIONS = "svd", "svdvals", "pinv", "lstsq", "matrix_rank", "polar"
_SHAPES = (1, 129, 129), (64, 512, 512), (64, 511, 455), (64, 600, 512), (1, 1024, 1024)
_LOOKING_AHEAD = (1, 513, 513), (1, 580, 513)  # Where the two blocks of a QR weigh most.


def _planned(function: str, dtype: str, shape: Shape) -> Planner:
    shapes = shape, *[(*shape[:-1], 1)] * (function == "lstsq")
    return Request(function, shapes, dtype, {"check": False}).plan(Emulator(SM))


def _scratch(function: str, dtype: str, shape: Shape) -> int:
    (planned,) = _planned(function, dtype, shape).plans
    return sum(planned.plan.scratch_sizes(lambda kernel: compile_kernel(kernel, SM)).values())


def _copies(shapes: Sequence[Shape]) -> dict[str, float]:
    return {
        f"{dtype}, {shape}": _scratch("svd", dtype, shape)
        / (math.prod(shape) * np.dtype(dtype).itemsize)
        for dtype in DTYPES
        for shape in shapes
    }


def larger_orders() -> Iterator[Count]:
    calls = [(f, "float32") for f in _FUNCTIONS] + [("svd", dtype) for dtype in DTYPES]
    stops = {f"{f}, {d}": float(bool(_planned(f, d, (2048, 2048)).stopped_by)) for f, d in calls}
    yield worst("Synchronizations in an SVD of order 2048", stops, at_most=0)

    yield worst("Scratch of an SVD past order 128 / its input", _copies(_SHAPES), at_most=8)
    yield worst("The same for a few matrices just past order 512", _copies(_LOOKING_AHEAD))

    sizes = {f"{f}, {d}": _scratch(f, d, (600, 512, 512)) / 2**30 for f, d in calls}
    yield worst("GiB of scratch for 600 SVDs of order 512", sizes, at_most=1)
