"""Times one route, after checking its result."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cholsolve.measure.machine import Machine
from cholsolve.measure.routes import Route

_SAMPLE_SECONDS = 500e-6  # Enough calls go between two events to last this long.
_ROUTE_SECONDS = 0.03  # Aimed at, within 3 to 15 samples.
_EVICTION_SECONDS = 100e-6
_HOPELESS = 1.25  # A route that is this many times slower than another gets no more samples.


class Timing(NamedTuple):
    residual: float
    device_us: float  # The median, between events, with the launches already queued.
    spread: float  # The range of the middle half of the samples, over their median.
    python_us: float  # The median by the host's clock, from an idle device to the last result.


def summarise(samples: list[float]) -> tuple[float, float]:
    low, median, high = np.percentile(samples, (25, 50, 75))
    return 1e6 * float(median), float((high - low) / median)


def time_route(
    machine: Machine, route: Route, error: Callable[[Any], float], to_beat: float = math.inf
) -> Timing:
    """`error` judges its answer. `to_beat` is the best route's device time in microseconds."""
    copies = [[operand.copy() for operand in route.operands]]
    call, answer_of = route.bind(*copies[0])
    calls = [call]
    residual = error(answer_of(call()))  # This is the warm-up too.

    def restore() -> None:
        """Each call of a sample gets operands of its own, none of which is in L2."""
        for operands in copies:
            for copy, original in zip(operands, route.operands, strict=True):
                copy[...] = original
        machine.evict_cache()

    def run() -> None:
        for call in calls:
            call()

    def from_python(work: Callable[[], object]) -> float:
        restore()
        machine.synchronize()
        start = time.perf_counter()
        work()
        machine.synchronize()
        return time.perf_counter() - start

    queuing: list[float] = []
    device: list[float] = []

    def queue() -> None:
        start = time.perf_counter()
        run()
        queuing.append(time.perf_counter() - start)

    seconds = from_python(lambda: device.append(machine.elapsed(queue)))
    # For a long call that was a sample of both times. For a short one it is only an estimate.
    if short := seconds < _ROUTE_SECONDS:
        device.clear()
        while len(calls) < min(machine.most_calls, _SAMPLE_SECONDS / seconds):
            copies.append([operand.copy() for operand in route.operands])
            calls.append(route.bind(*copies[-1])[0])
        restore()
        run()  # The new copies may need plans or workspace of their own.
    count = min(machine.most_samples, max(3, int(_ROUTE_SECONDS / (seconds * len(calls)))))

    while len(device) < count:
        if len(device) >= (2 if short else 1) and 1e6 * min(device) > _HOPELESS * to_beat:
            return Timing(residual, *summarise(device), 1e6 * seconds)
        restore()
        # Keep the device busy while the host queues the sample.
        for _ in range(min(30, math.ceil(queuing[0] * len(calls) / _EVICTION_SECONDS))):
            machine.evict_cache()
        device.append(machine.elapsed(run) / len(calls))
    python = [from_python(run) / len(calls) for _ in range(count)] if short else [seconds]
    return Timing(residual, *summarise(device), summarise(python)[0])
