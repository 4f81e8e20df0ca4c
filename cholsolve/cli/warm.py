"""Compile the kernels that a call needs, or all of them. Needs no GPU.

They go into the cache (CHOLSOLVE_CACHE_DIR), which may then be read-only."""

import argparse
import copy
import warnings

from cholsolve.cli import arguments as shared
from cholsolve.emulator.device import Emulator
from cholsolve.emulator.library import EmulatorError, interpreter
from cholsolve.launches.catalog import kernels_of
from cholsolve.measure.check import suite
from cholsolve.measure.compiling import precompile
from cholsolve.measure.request import Request
from cholsolve.runtime import Device, Kernel
from cholsolve.runtime.cache import UnwrittenWarning, cache_path
from cholsolve.runtime.progress import progress
from cholsolve.tuning import measured
from cholsolve.tuning.active import active_table
from cholsolve.tuning.table import DTYPES

USAGE = "[CALL] [--sm N]"
EXAMPLE = "eigh 150x150 --sm 90"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_call(parser)
    shared.add_sm(parser)


def _cards(device: Device) -> list[Device]:
    """With no card at hand, also each of that architecture that the user has tuned."""
    cards = [device]
    for name in measured.tuned_cards(device.sm) if isinstance(device, Emulator) else ():
        cards.append(card := copy.copy(device))
        card.name = name
    return cards


def _dtypes(kernel: Kernel) -> set[str]:
    return set(kernel.arguments).intersection(DTYPES)


def needed(request: Request | None, device: Device) -> list[Kernel]:
    everything = kernels_of(active_table(device.sm, device.name).rows)
    if request is None:
        with progress("planning"):
            return everything + suite.kernels_for(suite.checks_for(device), device)
    planner = shared.planned(request, device)
    if planner.stopped_by != "read":
        return planner.kernels()
    # What follows depends on the values, so it may be any kernel of the dtypes so far.
    dtypes = {request.dtype}.union(*map(_dtypes, planner.kernels()))
    return planner.kernels() + [kernel for kernel in everything if _dtypes(kernel) <= dtypes]


def _build_emulator() -> None:
    try:
        interpreter()
    except EmulatorError as error:  # An image for a card needs no C++ compiler.
        reason = str(error).splitlines()[0]
        warnings.warn(f"this cache will serve only a GPU: {reason}", stacklevel=1)


def run(arguments: argparse.Namespace) -> int:
    request, device = shared.request_from(arguments), shared.device_from(arguments.sm)
    kernels = dict.fromkeys(kernel for card in _cards(device) for kernel in needed(request, card))
    emulated = isinstance(device, Emulator)
    try:
        with warnings.catch_warnings(action="error", category=UnwrittenWarning):
            compiled = precompile(kernels, device.sm, _build_emulator if emulated else lambda: None)
    except UnwrittenWarning as warning:
        raise OSError(warning) from None
    for error in filter(None, compiled.values()):
        raise error
    print(
        f"Kernels for sm_{device.sm}: {len(compiled)} compiled now, and "
        f"{len(kernels) - len(compiled)} already in {cache_path('').parent}"
    )
    return 0
