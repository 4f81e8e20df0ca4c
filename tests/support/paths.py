"""Ways to steer a small problem into each kernel, engine and scheduler."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from cholsolve.runtime import executor
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.cholesky import PotrfBlock, PotrfPanel
from cholsolve.tuning.table import Row
from tests.support.lu_paths import lu_rows
from tests.support.qr_paths import qr_rows

# An order that reaches each Cholesky path, and is not a multiple of its tile.
CHOLESKY_PATHS = {
    "thread": 3,
    "warp": 27,
    "block": 50,
    "panel": 150,
    "panel fma": 70,
    "blocked": 200,
    "blocked fp16": 140,
}


def portable(kind, **options):
    return kind(32, 32, 2, 2, 3, 2, "fma", **options)


def cholesky_path(device, dtype, path):
    panel = default_table(device.sm).choose("potrf", np.dtype(dtype), n=1024, batch=1)
    configs = {
        "block fma": [PotrfBlock(64, 4, "fma")],
        "panel": [panel],
        "panel fma": [portable(PotrfPanel, group_tiles=6)],
        "blocked": [replace(panel, width=64)],
        "blocked fp16": [replace(panel, width=64, fp16_updates=panel.engine == "tf32")],
    }
    return forcing(device, dtype, *configs.get(path, []))


def forcing(device, dtype, *configs):
    return preferring(device.sm, [Row(dtype, config) for config in configs])


@contextmanager
def recorded_plans(monkeypatch):
    """Collect the plans that calls build. A plan from the cache is not seen."""
    plans, original = [], executor.Executable.__init__

    def record(self, plan, device):
        plans.append(plan)
        original(self, plan, device)

    with monkeypatch.context() as patch:
        patch.setattr(executor.Executable, "__init__", record)
        yield plans


def scratch_bytes(plan):
    return plan.scratch_sizes(lambda kernel: compile_kernel(kernel, 90))


def panel_path(device, dtype, path):
    """The path "tall" steers both LU and QR into resident panels."""
    if path != "tall":
        return preferring(device.sm, [])
    rows = [*lu_rows(dtype, "look-ahead"), *qr_rows(device.sm, dtype, "resident")]
    return preferring(device.sm, rows)
