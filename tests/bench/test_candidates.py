"""Every configuration that `make tune` may try on an H100 is right, and free of races."""

import pytest

from bench.candidates import candidates, problem_for
from cholsolve.emulator.device import Emulator
from cholsolve.launches.lu import lu_elements
from cholsolve.launches.qr import qr_elements, reflect_elements
from cholsolve.measure.config_gate import gate
from cholsolve.tuning.estimated import estimated_rows

pytestmark = pytest.mark.emulator

ROWS = list(estimated_rows(90))
TRIED = {(row.dtype, config): row for row in ROWS for config in candidates(row)}


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "config"), TRIED, ids=lambda value: str(value).replace(" ", ""))
def test_candidate(dtype, config):
    assert gate(Emulator(check=True), TRIED[dtype, config], config) <= 1


def test_each_row_is_tuned_on_a_problem_that_it_serves():
    for row in ROWS:
        p = problem_for(row)
        measures = {"n": p.n, "batch": p.batch, "columns": p.columns, "longest": p.n}
        measures |= {"narrowest": p.n, "outputs": p.batch * p.n**2}
        measures |= {"reflectors": min(p.n, 128)}
        needs = {
            "lu": lu_elements(p.n, p.n if row.limits else 32),
            "reflect": reflect_elements(p.n),
        }
        measures["elements"] = needs.get(row.operation, qr_elements(p.n, p.columns or p.n))
        rivals = [r for r in ROWS if (r.operation, r.dtype) == (row.operation, row.dtype)]
        assert any(
            row is next(r for r in rivals if all(m[k] <= limit for k, limit in r.limits.items()))
            for m in (measures | {"gathered": 0}, measures | {"gathered": 1})
        ), row
