"""Counts of what the emulator did in a call, and their budgets."""

import math
import re
import time
import timeit
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from cholsolve.emulator.device import Emulator, LaunchCounts
from cholsolve.emulator.memory import EmulatedArray

SM = 90
SMALL_ORDERS = (2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 31, 32, 33, 48, 63, 64)


class Count(NamedTuple):
    name: str
    figure: float
    case: str = ""  # Where the worst figure arose.
    at_most: float = math.inf
    at_least: float = -math.inf

    @property
    def holds(self) -> bool:
        return self.at_least <= self.figure <= self.at_most

    def __str__(self) -> str:
        if self.at_most < math.inf:
            budget = f"<= {self.at_most:g}"
        else:
            budget = f">= {self.at_least:g}" if self.at_least > -math.inf else "reported"
        verdict = "" if self.holds else "MISS"
        return f"{self.name:<62}{self.figure:>8.3g}  {budget:<9}{verdict:<5}{self.case}"


def report(measures: Iterable[Callable[[], Iterable[Count]]]) -> int:
    """Print every count, and return 1 if a budget is missed."""
    print(f"{'Count, at its worst':<62}{'figure':>8}  {'budget':<14}case")
    misses = 0
    for measure in measures:
        for count in measure():
            print(count, flush=True)
            misses += not count.holds
    print(f"{misses} budgets missed" if misses else "Every budget holds")
    return int(misses > 0)


def worst(
    name: str,
    figures: dict[str, float],
    pick: Callable[..., str] = max,
    at_most: float = math.inf,
    at_least: float = -math.inf,
) -> Count:
    case = pick(figures, key=figures.__getitem__)
    return Count(name, figures[case], case, at_most, at_least)


def microseconds(call: Callable[[], object]) -> float:
    return 1e4 * min(timeit.repeat(call, timer=time.thread_time, number=100, repeat=100))


def counted(call: Callable[..., Any], *arrays: Any, **options: Any) -> list[LaunchCounts]:
    device = Emulator(SM)
    operands = [_on(device, array) for array in arrays]
    with device.counting() as counts:
        call(*operands, **options)
    return counts


def _on(device: Emulator, array: Any) -> EmulatedArray:
    """Upload a batch, keeping its matrices in Fortran order if they are."""
    if array.flags.c_contiguous:
        return device.upload(array)
    stored = device.upload(array.swapaxes(-1, -2))
    return EmulatedArray(device, stored.values.swapaxes(-1, -2), stored.data.allocation)


def total(counts: Iterable[LaunchCounts], field: str, pattern: str = "") -> int:
    return sum(
        int(
            launch.counters[field][
                [bool(re.match(pattern, o)) for o in launch.program.opcodes]
            ].sum()
        )
        for launch in counts
    )


def fortran(a: Any) -> Any:
    return np.ascontiguousarray(a.swapaxes(-1, -2)).swapaxes(-1, -2)


def conflicts(counts: list[LaunchCounts]) -> float:
    return total(counts, "wavefronts") / total(counts, "ideal_wavefronts")
