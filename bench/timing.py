"""Times one route, after checking its result."""

import math
import time
from typing import NamedTuple

import numpy as np

from bench.case import Case, Route
from bench.machine import Machine

_SAMPLE_SECONDS = 500e-6  # Enough calls go between two events to last this long.
_ROUTE_SECONDS = 0.03  # Aimed at, within 3 to 15 samples.
_EVICTION_SECONDS = 100e-6


class Timing(NamedTuple):
    residual: float
    device_us: float  # The median, between events, with the launches already queued.
    spread: float  # The range of the middle half of the samples, over their median.
    python_us: float  # The median by the host's clock, from an idle device to the last result.


def summarise(samples: list[float]) -> tuple[float, float]:
    low, median, high = np.percentile(samples, (25, 50, 75))
    return 1e6 * float(median), float((high - low) / median)


def time_route(machine: Machine, case: Case, route: Route) -> Timing:
    copies = [[operand.copy() for operand in case.operands]]
    call, result_of = route.bind(*copies[0])
    calls = [call]
    residual = case.residual(result_of(call()))  # This is the warm-up too.

    def restore() -> None:
        """Each call of a sample gets operands of its own, none of which is in L2."""
        for operands in copies:
            for copy, original in zip(operands, case.operands, strict=True):
                copy[...] = original
        machine.evict_cache()

    def run() -> None:
        for call in calls:
            call()

    def from_python() -> tuple[float, float]:
        restore()
        machine.synchronize()
        start = time.perf_counter()
        run()
        queued = time.perf_counter()
        machine.synchronize()
        return time.perf_counter() - start, queued - start

    seconds, queuing = from_python()
    while len(calls) < min(16, _SAMPLE_SECONDS / seconds):
        copies.append([operand.copy() for operand in case.operands])
        calls.append(route.bind(*copies[-1])[0])
    count = min(15, max(3, int(_ROUTE_SECONDS / (seconds * len(calls)))))

    python = [seconds]
    if seconds < _ROUTE_SECONDS:
        restore()
        run()  # The new copies may need plans or workspace of their own.
        python = [from_python()[0] / len(calls) for _ in range(count)]
    device = []
    for _ in range(count):
        restore()
        # Keep the device busy while the host queues the sample.
        for _ in range(min(30, math.ceil(queuing * len(calls) / _EVICTION_SECONDS))):
            machine.evict_cache()
        device.append(machine.elapsed(run) / len(calls))
    return Timing(residual, *summarise(device), summarise(python)[0])
