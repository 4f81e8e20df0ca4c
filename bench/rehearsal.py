"""A stand-in for a GPU machine, so that every step of a measurement can be tried without one.

Our calls run in the emulator. The vendor's run on the host.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg

from bench.host_library import host_function
from cholsolve.emulator.device import Emulator
from cholsolve.emulator.memory import EmulatedArray
from cholsolve.measure.benchmark.result_file import ResultFile
from cholsolve.measure.families import BENCHMARKS, Problem
from cholsolve.measure.machine import Machine, Work, find_gpu
from cholsolve.measure.measurement import Measurement
from cholsolve.measure.request import Request
from cholsolve.measure.tuner import Stopwatch
from cholsolve.measure.vendor import in_turn


class Rehearsal(Machine):
    name = "rehearsal"
    saturating_order, most_calls, most_samples = 8, 2, 3
    xp: Any = np
    scipy_linalg: Any = scipy.linalg
    torch: Any = None

    def __init__(self) -> None:
        self._emulator = Emulator()
        self.device = self._emulator

    def ours(self, array: Any) -> EmulatedArray:
        return EmulatedArray(self.device, array, self._emulator.memory.register(array, True))

    def theirs(self, array: Any) -> Any:
        return array.values

    def vendor(self, library: str, name: str) -> Callable[..., Any]:
        return host_function(name)

    def handle_owners(self) -> Sequence[Machine]:
        return [self]

    def options(self, kind: str) -> int:
        return 0

    def on_streams(self, builders: Sequence[Callable[[Machine], Work]]) -> Work:
        return in_turn(*(build(self) for build in builders))

    def evict_cache(self) -> None:
        pass

    def elapsed(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def synchronize(self) -> None:
        pass

    def free_memory(self) -> int:
        return sys.maxsize

    def release_memory(self) -> None:
        pass

    def mark_profiled(self, active: bool) -> None:
        pass


class _FileWithoutTimes(ResultFile):
    """The emulator's times are not speed."""

    def add(self, row: Measurement) -> Measurement:
        self.header["ceilings"] = None
        times = (key for key in row if isinstance(row[key], float) and "residual" not in key)
        return super().add(row | dict.fromkeys(times))


class StoppedWatch(Stopwatch):
    """Checks a small version of the call, and gives NaN for its time."""

    def __init__(self, machine: Machine, request: Request) -> None:
        shapes = (
            tuple(min(n, 6 if at >= len(shape) - rank else 2) for at, n in enumerate(shape))
            for shape, rank in zip(request.shapes, request.outputs.ranks, strict=False)
        )
        super().__init__(machine, request._replace(shapes=tuple(shapes)))

    def read(self) -> float | str:
        return outcome if isinstance(outcome := super().read(), str) else math.nan


def parser_for(module: str, description: str | None) -> argparse.ArgumentParser:
    """With the options that the commands share."""
    parser = argparse.ArgumentParser(prog=f"python -m bench.{module}", description=description)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--rehearse", action="store_true", help="try the steps without a GPU")
    return parser


def find_machine(rehearse: bool) -> Machine:
    return Rehearsal() if rehearse else find_gpu()


def result_file(folder: Path, machine: Machine) -> ResultFile:
    return (_FileWithoutTimes if isinstance(machine, Rehearsal) else ResultFile)(folder, machine)


def within_reach(problems: list[Problem], machine: Machine) -> list[Problem]:
    """Those that are against PyTorch need it. For a rehearsal, each is made small."""
    problems = [p for p in problems if machine.torch or BENCHMARKS[p.op].case.baseline != "torch"]
    if not isinstance(machine, Rehearsal):
        return problems
    small = (Problem(*p[:2], min(p.batch, 2), min(p.n, 6), min(p.columns, 3)) for p in problems)
    return [*dict.fromkeys(small)]
