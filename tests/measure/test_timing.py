"""How one route is checked and timed, rehearsed without a GPU."""

import math

import numpy as np
import pytest

from cholsolve.measure.case import Problem, Route
from cholsolve.measure.cases import CASES, prepare
from cholsolve.measure.rehearsal import Rehearsal
from cholsolve.measure.timing import summarise, time_route

pytestmark = pytest.mark.emulator

SMALL = Problem("cholesky", "float32", 2, 4)


@pytest.mark.parametrize("op", CASES)
def test_a_wrong_result_has_a_large_residual(op):
    machine = Rehearsal()
    case = prepare(machine, Problem(op, "complex64", 3, 5, 2))
    result = case.result(case.routes[0])
    assert case.residual(result) < 1e-6
    (result[0] if isinstance(result, tuple) else result)[-1, -1, 0] += 0.1
    assert case.residual(result) > 1e-3


def test_every_timed_call_gets_fresh_operands_and_a_cold_cache(monkeypatch):
    machine, events = Rehearsal(), []
    monkeypatch.setattr(machine, "evict_cache", lambda: events.append("evict"))

    def elapsed(work):
        events.append("start")
        work()
        events.append("stop")
        return 1

    monkeypatch.setattr(machine, "elapsed", elapsed)
    case = prepare(machine, SMALL)._replace(residual=lambda _: 0)

    def bind(a):
        def call():
            events.append(np.array_equal(a, case.operands[0]))
            a[...] = 0

        return call, lambda _: a

    timing = time_route(machine, case, Route("ours", "ours", bind))
    starts = [at for at, event in enumerate(events) if event == "start"]
    assert len(starts) >= 3
    assert all(events[at - 1] == "evict" for at in starts)
    assert False not in events
    assert timing.device_us == 1e6 / len(events[starts[-1] + 1 : events.index("stop", starts[-1])])


@pytest.mark.parametrize(
    ("seconds", "to_beat", "calls"),
    [(1, math.inf, 4), (1, 0.9e6, 4), (1, 0.5e6, 2), (1e-3, 900, 33), (1e-3, 500, 5)],
)
def test_only_a_route_that_can_win_gets_all_its_samples(monkeypatch, seconds, to_beat, calls):
    machine, made = Rehearsal(), []
    machine.real = True
    monkeypatch.setattr("time.perf_counter", lambda: sum(made))
    case = prepare(machine, SMALL)._replace(residual=lambda _: 0)
    route = Route("vendor", "slow", lambda a: (lambda: made.append(seconds), lambda _: a))
    timing = time_route(machine, case, route, to_beat)
    assert (len(made), timing.device_us) == (calls, pytest.approx(1e6 * seconds))


def test_median_and_spread():
    assert summarise([1e-6, 2e-6, 4e-6, 6e-6, 1.0]) == pytest.approx((4, 1))
