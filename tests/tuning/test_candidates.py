"""What `make tune` may try on an H100 is right, and free of races."""

from collections import defaultdict

import numpy as np
import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.measure.config_gate import gate
from cholsolve.measure.families import case_for, require_route
from cholsolve.measure.request import Request
from cholsolve.measure.tuner import decides, requests_for, rows_in_order
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.pivoted import SharedFrom
from cholsolve.tuning.qr import QrUnpadded
from cholsolve.tuning.svd import QrFirst
from cholsolve.tuning.table import DTYPES, Row

pytestmark = pytest.mark.emulator

ROWS = [row for row in estimated_rows(90) if row.config.kernel]


def untried():
    """Each with a trial. The rows' own are run by `check`, in tests/test_install.py."""
    own = {(row.dtype, row.config.narrowed()) for row in ROWS}
    found, regrouped = {}, defaultdict(list)
    for row in ROWS:
        for config in row.candidates():
            if (row.dtype, config.narrowed()) in own:
                continue
            apart = config.kernel.endswith(("_thread", "_warp"))
            if apart and config == row.config.but(warps=config.warps):
                regrouped[row.dtype, config.kernel].append((row, config, row.trials(config)[-1]))
            else:
                found[row.dtype, config.narrowed()] = row, config, row.trials(config)[0]
    # Warps that work apart run the same code however many share a block. So each dtype takes
    # another order of such a kernel, on the trial that fills a block.
    some = [every[DTYPES.index(dtype) % len(every)] for (dtype, _), every in regrouped.items()]
    return [
        pytest.param(row, config, trial, id=f"{row.dtype}-{config}".replace(" ", ""))
        for row, config, trial in (*found.values(), *some)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("row", "config", "trial"), untried())
def test_candidate(row, config, trial):
    assert gate(Emulator(check=True), row, config, trial) <= 1


def test_each_row_is_tuned_on_a_call_that_it_serves():
    """But for those that only vectors with a shared matrix reach, or a panel that no card holds."""
    rows = [r for r in ROWS if r.dtype == "float32" or (r.dtype == "complex128" and r.limits)]
    missed = [row for row in rows if row not in requests_for(row)[0].plan(Emulator()).rows()]
    assert [(row.operation, row.limits) for row in missed] == [
        ("trsm", {"columns": 32}),
        ("trsm", {}),
        ("lu", {}),
    ]


CROSSOVERS = [r for r in rows_in_order(90) if not r.config.kernel and r.dtype == "float32"]


@pytest.mark.parametrize("row", CROSSOVERS, ids=lambda row: row.operation)
def test_each_crossover_is_tuned_on_a_call_that_it_decides(row):
    for call in requests_for(row):
        require_route(call)
    assert any(decides(Emulator(), default_table(90), row, call) for call in requests_for(row))


@pytest.mark.parametrize(
    ("config", "shape"),
    [(SharedFrom(128), (1, 128, 128)), (QrFirst(8), (2, 70, 9)), (QrUnpadded(64), (1, 300, 65))],
    ids=str,
)
def test_a_moved_crossover_takes_a_way_to_sizes_that_it_never_had(config, shape):
    call, device = Request(config.function, (shape,), "float32", {}), Emulator(check=True)
    device.resident_limit = 2  # Too few for one launch to take the whole QR.
    usual = call.plan(device).kernels()
    with preferring(90, [Row("float32", config)]):
        assert call.plan(device).kernels() != usual
        assert case_for(call, np).checked_on(device) <= 1
