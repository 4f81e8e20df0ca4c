"""Every check for a card, from its tuning table."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from cholsolve.dispatch.planner import Planner
from cholsolve.measure.case import Checked
from cholsolve.measure.check import repeats
from cholsolve.measure.check.functions import INTERNAL
from cholsolve.measure.check.probes import PROBES, Probe
from cholsolve.measure.config_gate import gate
from cholsolve.measure.families import CHECKS
from cholsolve.measure.request import Request
from cholsolve.runtime import Device, Kernel
from cholsolve.tuning.active import active_table
from cholsolve.tuning.config import Config
from cholsolve.tuning.table import DTYPES, Row
from cholsolve.tuning.trials import Trial

PRIMITIVES, REPEATS = "primitives", "two streams"


class Check(NamedTuple):
    family: str
    dtype: str
    name: str
    error: Callable[[Device], float]  # Over the allowed error, so 1 is the limit.


class Outcome(NamedTuple):
    check: Check
    error: float
    failure: str | None


def checks_for(device: Device) -> list[Check]:
    """The primitives first, since all else rests on them."""
    checks = [
        Check(PRIMITIVES, probe.dtype, probe.name, partial(_probed, probe))
        for probe in PROBES
        if device.sm >= probe.oldest_sm
    ]
    for row, config, trial in _trials(active_table(device.sm, device.name).rows):
        gated = partial(gate, row=row, config=config, trial=trial)
        checks.append(Check(_family(config), row.dtype, f"{config} on {trial}", gated))
    for dtype in DTYPES:
        for checked in CHECKS:
            case = checked.case
            request = checked.request._replace(dtype=case.accepted(dtype))
            family = case.family or case.__module__.rpartition(".")[2]
            checks.append(Check(family, dtype, str(request), partial(_called, checked, request)))
        for (family, name), error in INTERNAL.items():
            checks.append(Check(family, dtype, name, partial(error, dtype)))
    return checks


def repeats_for() -> list[Check]:
    """Too large for the emulator. They launch no kernel that the other checks do not."""
    checks = []
    for (name, case, in_float32), dtype in itertools.product(repeats.CASES, DTYPES):
        shape = repeats.shape_in(dtype, in_float32)
        label = f"{name} on {'x'.join(map(str, shape))}"
        checks.append(Check(REPEATS, dtype, label, partial(_repeated, case, dtype, shape)))
    return checks


def _repeated(
    case: Callable[..., float], dtype: str, shape: tuple[int, ...], device: Device
) -> float:
    return case(repeats.Repeater(device, dtype), *shape)


def _probed(probe: Probe, device: Device) -> float:
    return 0 if probe.passes(device) else math.inf


def _called(checked: Checked, request: Request, device: Device) -> float:
    case = checked.case(request, np)
    if checked.inputs:
        case = checked.case(request, np, checked.inputs(case))
    return case.checked_on(device)


def _family(config: Config) -> str:
    return type(config).__module__.rpartition(".")[2]


def _configurations(rows: Iterable[Row]) -> dict[tuple[str, Config], Row]:
    """Those of the rows, and one for each other engine that tuning could give a family."""

    def engine(dtype: str, config: Config) -> tuple[str, str, object]:
        return dtype, _family(config), getattr(config, "engine", None)

    found = {(row.dtype, row.config): row for row in rows}
    engines = {engine(*key) for key in found}
    for row in [*found.values()]:
        for config in row.candidates():
            if engine(row.dtype, config) not in engines:
                engines.add(engine(row.dtype, config))
                found[row.dtype, config] = row
    return found


def _trials(rows: Iterable[Row]) -> Iterator[tuple[Row, Config, Trial]]:
    """A kernel gets all its trials once. Each layout is compiled by itself, so an engine that no
    row has gets only one."""
    tried: set[Kernel] = set()
    for (dtype, config), row in _configurations(rows).items():
        kernels, trials = {*config.instantiations(np.dtype(dtype))}, row.trials(config)
        for trial in trials[:1] if kernels <= tried else trials:
            if config == row.config or not trial.transposed:
                yield row, config, trial
        tried |= kernels


def kernels_for(checks: Iterable[Check], device: Device) -> list[Kernel]:
    """What each launches before it first reads a result."""
    kernels = []
    for check in checks:
        with suppress(Exception):  # It is reported when the check runs.
            kernels += Planner(device).follow(check.error).kernels()
    return kernels


def run(checks: Iterable[Check], device: Device) -> Iterator[Outcome]:
    """Ends early if a fault has left the device unusable."""
    for check in checks:
        try:
            with np.errstate(all="ignore"):  # A wrong result may hold anything.
                error = check.error(device)
        except OSError:  # The cache's or the compiler's, and the same for every check.
            raise
        except Exception as fault:
            yield Outcome(check, math.inf, f"{type(fault).__name__}: {fault}")
            if not _responds(device):
                return
        else:
            size = f"{error:.3g} times the allowed error" if error < math.inf else "wrong results"
            yield Outcome(check, error, None if error <= 1 else size)


def _responds(device: Device) -> bool:
    try:
        with device.activated():
            device.download(device.upload(np.zeros(1)))
    except Exception:
        return False
    return True
