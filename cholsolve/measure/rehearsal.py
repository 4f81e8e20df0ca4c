"""A stand-in for a GPU machine, so that every step of a measurement can be tried without one.

Our calls run in the emulator. The vendor's run on the host.
"""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cholsolve.emulator.device import Emulator
from cholsolve.emulator.memory import EmulatedArray
from cholsolve.measure.host_library import host_function
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.vendor import in_turn
from cholsolve.runtime.device import Device


class Rehearsal:
    real = False
    xp: Any = np
    torch: Any = None

    def __init__(self) -> None:
        self._emulator = Emulator()
        self.device: Device = self._emulator

    def ours(self, array: Any) -> EmulatedArray:
        return EmulatedArray(self.device, array, self._emulator.memory.register(array, True))

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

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
