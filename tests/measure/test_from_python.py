"""The benchmark's rows that are judged by the host's clock, against a baseline of their own."""

import numpy as np
import pytest

from bench.rehearsal import Rehearsal, within_reach
from cholsolve.dispatch import placement
from cholsolve.measure.benchmark import report
from cholsolve.measure.families import Problem, case_for
from cholsolve.measure.measurement import Ceilings, measure_problem

pytestmark = pytest.mark.emulator

CEILINGS = Ceilings(1e9, {"float32": 1e12, "float64": 1e12})


@pytest.mark.parametrize("op", ["enable", "enable_backward"])
def test_one_program_is_timed_with_our_kernels_and_without(op):
    machine, problem, launches = Rehearsal(), Problem(op, "float64", 2, 5), {}
    assert within_reach([problem], machine) == []
    machine.torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    assert within_reach([problem], machine) == [problem]
    with placement.host_device().counting() as counts:

        def announce(route):
            launches[route] = len(counts)

        row = measure_problem(machine, problem, CEILINGS, announce=announce)
    ours, *others = launches.values()
    assert ours == 0 < min(others) == len(counts)
    assert (row["baseline"], row["dropped"]) == ("torch", {})
    assert report.main_ratio(row) == row["torch_python_us"] / row["ours_python_us"]


def test_only_our_route_waits_for_the_status():
    machine, case = Rehearsal(), case_for(Problem("check", "float32", 2, 4), np)
    case.a[1] = -1
    routes = {route.kind: route for route in case.routes(machine)}
    assert np.isnan(routes["unchecked"].answer()[:, -1, -1]).tolist() == [False, True]
    with pytest.raises(ValueError, match="index 1 is not positive definite"):
        routes["ours"].answer()


def test_they_share_a_line_of_the_summary():
    row = measure_problem(Rehearsal(), Problem("check", "float32", 2, 4), CEILINGS)
    row |= {"ours_python_us": 10, "unchecked_python_us": 9}
    enabled = row | {"op": "enable", "baseline": "torch", "torch_python_us": 20}
    assert report.describe(row).startswith("0.90x unchecked from Python; ")
    assert report.summary([row, enabled]) == [
        "from Python: check 0.90x (1), enable 2.00x (1); ours failed in 0 of 2 rows"
    ]
    points = report.chart({"device": "a card", "rows": [row]}).axes[0].lines[0]
    assert list(points.get_ydata()) == [0.9]
