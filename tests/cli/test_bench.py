"""`bench`, rehearsed."""

import json

import pytest

from cholsolve.cli import bench
from cholsolve.measure.calls import CALLS, case_for
from cholsolve.measure.calls.adapter import NoRouteError
from cholsolve.measure.rehearsal import Rehearsal
from cholsolve.measure.request import Request
from cholsolve.measure.row import Ceilings, measure_row
from cholsolve.measure.timing import Timing
from tests.support.requests import TIMED

pytestmark = pytest.mark.emulator


@pytest.mark.parametrize("request_", TIMED, ids=str)
def test_every_route_of_a_call_is_right_and_a_wrong_result_is_seen(request_):
    machine = Rehearsal()
    case = case_for(machine, request_)
    assert [route.kind for route in case.routes].count("ours") == 1 < len(case.routes)
    for route in case.routes:
        assert case.residual(case.result(route)) < 4e-15, route.name
    call, result_of = case.bind(case.routes[0])
    results = call()
    arrays = [*map(machine.theirs, results if isinstance(results, tuple) else [results])]
    for array in [x for x in arrays if x.dtype.kind != "i"] or arrays:
        array[...] = array * 0.999
    assert case.residual(result_of(results)) > 1e-6


def test_an_option_that_the_case_knows_nothing_of_is_refused(monkeypatch):
    monkeypatch.delitem(CALLS, "cholesky")
    plain = Request("cholesky", ((6, 6),), "complex128", {})
    case = case_for(Rehearsal(), plain)
    assert case.residual(case.result(case.routes[0])) < 1e-15
    with pytest.raises(NoRouteError, match="upper=True"):
        case_for(Rehearsal(), plain._replace(given={"upper": True}))


def test_the_table_has_times_ratios_residuals_and_the_share_of_the_ceiling(monkeypatch):
    def timed(machine, case, route, to_beat):
        us = {"ours": 10, "potrf upper": 30, "cupy": 2500}.get(route.name, 100)
        return Timing(1e-7, us, 0.1, us + 5)

    monkeypatch.setattr("cholsolve.measure.row.time_route", timed)
    request = Request("cholesky", ((2, 4, 4),), "float32", {})
    lines = bench.table(measure_row(Rehearsal(), request, Ceilings(1e8, {"float32": 1e12})))
    assert [" ".join(line.split()) for line in lines[1:]] == [
        "cholsolve 10.0 us 10% 15.0 us 1.00x 1.0e-07",
        "vendor 30.0 us 10% 35.0 us 3.00x 1.0e-07",
        "CuPy 2,500.0 us 10% 2,505.0 us 250.00x 1.0e-07",
        "A ratio is that route's time on the device over ours.",
        "cholsolve reaches 26% of the card's ceiling.",
        "The vendor's route is potrf upper.",
    ]


def test_the_headline_goes_on_after_its_time_and_fails_if_ours_is_wrong(
    command, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bench, "DTYPES", ["float32"])
    monkeypatch.setattr(bench, "HEADLINE_SHAPES", [(2, 3), (2, 4)])
    assert command("bench --rehearse")[0] == 0
    stored = json.loads((path := tmp_path / "results/rehearsal.json").read_text())
    stored["rows"] = [stored["rows"][0] | {"dropped": {"ours": "wrong"}}]
    path.write_text(json.dumps(stored))
    status, output, _ = command("bench --rehearse")
    assert (status, output.splitlines()[0].split(":")[0]) == (1, "[1/1] cholesky float32 2x4")
