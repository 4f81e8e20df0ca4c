"""Check the hardware's instructions and every kernel on this device.

Exits 1 if any is wrong. The output is what a bug report needs."""

import argparse
import contextlib
import os
import platform
import re
import time
from pathlib import Path

from cholsolve import __version__
from cholsolve.dispatch.placement import host_device
from cholsolve.emulator.device import Emulator
from cholsolve.emulator.library import interpreter
from cholsolve.measure.benchmark.result_file import library_versions
from cholsolve.measure.check import suite
from cholsolve.measure.compiling import precompile
from cholsolve.measure.machine import driver_version
from cholsolve.runtime import Device
from cholsolve.runtime.compiler import nvrtc_version
from cholsolve.runtime.progress import progress
from cholsolve.tuning.active import active_table
from cholsolve.tuning.table import DTYPES

USAGE = EXAMPLE = ""
_MOST_DETAILS = 3  # Failures that are spelled out, for each family and dtype.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def _driver() -> str:
    cuda, release = driver_version(), ""
    with contextlib.suppress(OSError):  # WSL and some containers lack this file.
        text = Path("/proc/driver/nvidia/version").read_text()
        release = "".join(f"{number}, " for number in re.findall(r"\d+\.\d[\d.]*", text)[:1])
    return f"{release}CUDA {cuda // 1000}.{cuda % 1000 // 10}"


def _header(device: Device) -> dict[str, str]:
    emulated, rows = isinstance(device, Emulator), active_table(device.sm, device.name).rows
    settings = [f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("CHOLSOLVE_")]
    return {
        "cholsolve": __version__,
        "device": device.name if emulated else f"{device}, sm_{device.sm}",
        "driver": "none: the emulator shows nothing about a card" if emulated else _driver(),
        "NVRTC": ".".join(map(str, nvrtc_version())),
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "packages": ", ".join(f"{k} {v}" for k, v in sorted(library_versions().items())),
        "tuning": f"{sum(row.measured for row in rows)} of {len(rows)} rows are measured",
        "settings": " ".join(settings) or "none",
    }


def _cell(checks: list[suite.Check], outcomes: list[suite.Outcome]) -> str:
    if failed := sum(outcome.failure is not None for outcome in outcomes):
        return f"FAILED {failed}/{len(checks)}"
    if not checks or len(outcomes) < len(checks):
        return "not run" if checks else "-"
    worst = f" ({max(o.error for o in outcomes):.2f})" * (checks[0].family != suite.PRIMITIVES)
    return f"{len(checks)} ok{worst}"


def _report(checks: list[suite.Check], outcomes: list[suite.Outcome]) -> list[str]:
    table, details, failed = [["family", *DTYPES]], [], []
    for family in dict.fromkeys(check.family for check in checks):
        table.append([family])
        for dtype in DTYPES:
            ran = [o for o in outcomes if o.check[:2] == (family, dtype)]
            table[-1].append(_cell([c for c in checks if c[:2] == (family, dtype)], ran))
            if wrong := [
                f"{family} {dtype}, {o.check.name}: {o.failure}" for o in ran if o.failure
            ]:
                details += wrong[:_MOST_DETAILS]
                failed.append(f"{family} {dtype}")
    lines = ["".join(f"{cell:<15}" for cell in row).rstrip() for row in table]
    lines += ["In brackets is the largest error over the allowed error.", "", *details]
    if left := len(checks) - len(outcomes):
        lines.append(f"That fault left the device unusable, so {left} checks were not run.")
    return [
        *lines,
        f"FAILED: {', '.join(failed)}" if failed else f"All {len(checks)} checks passed",
    ]


def run(arguments: argparse.Namespace) -> int:
    start, device = time.monotonic(), host_device()
    header = (f"{name:<11}{value}" for name, value in _header(device).items())
    print(*header, "", sep="\n", flush=True)

    checks, outcomes = suite.checks_for(device), []
    with progress("planning"):
        kernels = suite.kernels_for(checks, device)
    # A kernel that does not compile fails its own check.
    emulated = isinstance(device, Emulator)
    precompile(kernels, device.sm, interpreter if emulated else lambda: None)
    checks = [*checks, *([] if emulated else suite.repeats_for())]
    with progress("checking", len(checks)) as bar:
        for outcome in suite.run(checks, device):
            outcomes.append(outcome)
            bar.advance()
    print("\n".join(_report(checks, outcomes)), f"({time.monotonic() - start:.0f} s)")
    return int(any(outcome.failure for outcome in outcomes))
