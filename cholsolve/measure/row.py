"""One row of the benchmark: every route to one problem, checked and timed."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cholsolve.measure.calls import case_for
from cholsolve.measure.case import Problem
from cholsolve.measure.cases import prepare
from cholsolve.measure.machine import Machine
from cholsolve.measure.request import Request
from cholsolve.measure.timing import Timing, time_route
from cholsolve.tuning.table import DTYPES

Row = dict[str, Any]

# Another library's route need only be right, not within our gate.
_RIGHT_WITHIN_EPS = 1000


class Ceilings(NamedTuple):
    bytes_per_second: float
    flops_per_second: dict[str, float]  # Of cuBLAS's real GEMM, by precision.

    def least_seconds(self, dtype: str, flops: float, size: int) -> float:
        rate = self.flops_per_second[np.finfo(dtype).dtype.name]
        return max(flops / rate, size / self.bytes_per_second)


def measure_ceilings(machine: Machine) -> Ceilings:
    source = machine.xp.ones(2**26 if machine.real else 64, "float32")
    target = source.copy()
    seconds = min(machine.elapsed(lambda: machine.xp.copyto(target, source)) for _ in range(5))
    flops = {}
    for dtype in DTYPES[:2]:
        case = prepare(machine, Problem("gemm", dtype, 1, 4096 if machine.real else 8))
        route = next(route for route in case.routes if route.kind == "vendor")
        flops[dtype] = 1e6 * case.flops / time_route(machine, case, route).device_us
    return Ceilings(2 * source.nbytes / seconds, flops)


def measure_row(
    machine: Machine,
    problem: Problem | Request,
    ceilings: Ceilings,
    left_out: Mapping[str, str] | None = None,
    announce: Callable[[str], None] = lambda _: None,
) -> Row:
    """A route that fails or is wrong gets no time, only a line in `dropped`.

    Raises if the device has faulted, or has no memory for a route that the ratio depends on.
    """
    case = prepare(machine, problem) if isinstance(problem, Problem) else case_for(machine, problem)
    eps = float(np.finfo(problem.dtype).eps)
    machine.synchronize()
    best: dict[str, tuple[str, Timing]] = {}
    dropped = dict(left_out or {})
    for route in case.routes:
        if route.name in dropped:
            continue
        announce(route.name)
        machine.release_memory()  # CuPy and PyTorch cannot use each other's pools.
        to_beat = best[route.kind][1].device_us if route.kind in best else math.inf
        try:
            timing = time_route(machine, case, route, to_beat)
        except Exception as error:  # Whatever a library raises, the other routes still count.
            machine.synchronize()  # Raises again if the fault is sticky.
            if isinstance(error, MemoryError) and route.kind in ("ours", "vendor"):
                raise
            dropped[route.name] = f"{type(error).__name__}: {error}"
            continue
        if not timing.residual <= _RIGHT_WITHIN_EPS * eps:
            dropped[route.name] = f"residual {timing.residual:.1e}"
        elif timing.device_us < to_beat:
            best[route.kind] = route.name, timing

    reference = max(eps, best["vendor"][1].residual if "vendor" in best else 0)
    if "ours" in best and best["ours"][1].residual > case.gate * reference:
        dropped["ours"] = f"residual {best.pop('ours')[1].residual:.1e} misses the gate"

    row: Row = problem._asdict() | dict.fromkeys(
        ("ours_us", "vendor_us", "vendor_route", "residual")
    )
    for kind, (name, timing) in best.items():
        row |= {f"{kind}_{key}": getattr(timing, key) for key in ("spread", "python_us")}
        row[f"{kind}_us"] = timing.device_us
        row["residual" if kind == "ours" else f"{kind}_residual"] = timing.residual
        if kind == "vendor":
            row["vendor_route"] = name
        elif kind == "ours":
            least = ceilings.least_seconds(problem.dtype, case.flops, case.bytes)
            row["share_of_ceiling"] = 1e6 * least / timing.device_us
    return row | {"handed_off": case.handed_off, "dropped": dropped}
