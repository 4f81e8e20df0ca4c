"""Every configuration that `make tune` may try on an H100 is right, and free of races."""

import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.measure.config_gate import gate
from cholsolve.measure.tuner import decides, requests_for, rows_in_order
from cholsolve.tuning.active import default_table
from cholsolve.tuning.estimated import estimated_rows

pytestmark = pytest.mark.emulator

ROWS = [row for row in estimated_rows(90) if row.config.kernel]
# The rows' own are run by `python -m cholsolve check`, in tests/test_install.py.
OWN = {(row.dtype, row.config) for row in ROWS}
TRIED = {(r.dtype, c): r for r in ROWS for c in r.candidates() if (r.dtype, c) not in OWN}


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "config"), TRIED, ids=lambda value: str(value).replace(" ", ""))
def test_candidate(dtype, config):
    assert gate(Emulator(check=True), TRIED[dtype, config], config) <= 1


def test_each_row_is_tuned_on_a_call_that_it_serves():
    """But for those that only vectors with a shared matrix reach, or a panel that no card holds."""
    rows = [r for r in ROWS if r.dtype == "float32" or (r.dtype == "complex128" and r.limits)]
    missed = [row for row in rows if row not in requests_for(row)[0].plan(Emulator()).rows()]
    assert [(row.operation, row.limits) for row in missed] == [("trsm", {}), ("lu", {})]


CROSSOVERS = [r for r in rows_in_order(90) if not r.config.kernel and r.dtype == "float32"]


@pytest.mark.parametrize("row", CROSSOVERS, ids=lambda row: row.operation)
def test_each_crossover_is_tuned_on_a_call_that_it_decides(row):
    assert any(decides(Emulator(), default_table(90), row, call) for call in requests_for(row))
