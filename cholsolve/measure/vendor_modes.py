"""The vendor's emulation of FP32 and FP64 products on tensor cores, which is off by default."""

import ctypes
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import numpy as np

from cholsolve.measure.machine import Machine
from cholsolve.measure.vendor import is_installed

# cusolverMathMode_t and cublasMath_t. Each library's mode leaves the other's routines alone.
NATIVE = {"cusolver": 1, "cublas": 0}
EMULATED = {"float32": {"cusolver": 2, "cublas": 4}, "float64": {"cusolver": 4, "cublas": 8}}
# Splitting the operands pays only in large products, and each route tried costs the run time.
SMALLEST_SIDE = 256


@contextmanager
def math_modes(machine: Machine, modes: Mapping[str, int]) -> Iterator[None]:
    """Puts every handle of these libraries in these modes, and afterwards back as it was."""
    with ExitStack() as restore:
        for library, mode in modes.items():
            for owner in machine.handle_owners():
                before, set_mode = ctypes.c_int(), owner.vendor(library, "SetMathMode")
                owner.vendor(library, "GetMathMode")(ctypes.addressof(before))
                set_mode(mode)
                restore.callback(set_mode, before.value)
        yield


def emulation_modes(machine: Machine, dtype: str) -> dict[str, int]:
    """For that precision, of each installed library that has one."""

    def accepts(library: str, mode: int) -> bool:
        # This also makes the handles, whose failure must not pass for a refusal.
        if not all(is_installed(m, library, "SetMathMode") for m in machine.handle_owners()):
            return False
        try:
            with math_modes(machine, {library: mode}):
                return True
        except RuntimeError:  # An older release refuses the value.
            return False

    modes = EMULATED[np.finfo(dtype).dtype.name]
    return {library: mode for library, mode in modes.items() if accepts(library, mode)}
