"""The vendor's routes on a small card, in an older library, and in its emulation modes."""

import ctypes
import math
from functools import partial

import pytest

from bench.rehearsal import Rehearsal
from cholsolve.measure import vendor_eigen, vendor_modes
from cholsolve.measure.benchmark import report
from cholsolve.measure.benchmark import run as benchmark
from cholsolve.measure.benchmark.result_file import ResultFile
from cholsolve.measure.benchmark.worker import Worker
from cholsolve.measure.case import Case
from cholsolve.measure.families import Problem, case_for
from cholsolve.measure.measurement import Ceilings, measure_problem
from cholsolve.measure.timing import Timing
from cholsolve.measure.vendor_calls import Calls

pytestmark = pytest.mark.emulator

CEILINGS = Ceilings(1e9, {"float32": 1e12, "float64": 1e12})
BATCHED = "XsyevBatched", "XsygvStridedBatched"


class SmallCard(Rehearsal):
    """Its batched eigensolvers ask for `each` bytes a matrix, and note the batch of each call."""

    def __init__(self, free, each, solve=True):
        super().__init__()
        self.free, self.each, self.solve, self.batches = free, each, solve, []

    def free_memory(self):
        return self.free

    def vendor(self, library, name):
        function, at = super().vendor(library, name), -1 if "syev" in name else 17

        def query(*arguments):
            function(*arguments)
            size = arguments[-3 if at == -1 else -2]
            ctypes.c_size_t.from_address(size).value = self.each * arguments[at]

        def call(*arguments):
            arguments, size = list(arguments), -5 if at == -1 else -4
            assert self.each * arguments[at] <= arguments[size] <= self.free
            self.batches.append(arguments[at])
            arguments[size] = 16
            return self.solve and function(*arguments)

        batched = name.partition("_")[0] in BATCHED
        return (query if name.endswith("bufferSize") else call) if batched else function


@pytest.mark.parametrize("op", ["eigh", "eigh_generalized", "sqrtmh"])
def test_a_batch_is_split_by_its_workspace(op):
    machine = SmallCard(free=500, each=100)
    case = case_for(Problem(op, "complex128", 8, 3), machine.xp)
    routes = [
        route for route in case.routes(machine) if any(name in route.name for name in BATCHED)
    ]
    for route in routes:
        assert case.error(route.answer()) < 1e-14, route.name
    assert machine.batches == [3, 3, 2] * len(routes) != []


@pytest.mark.parametrize(("free", "calls"), [(7 * 2**30, 293), (78 * 2**30, 64)])
def test_a_million_matrices_of_order_3_fit_any_card(monkeypatch, free, calls):
    """cuSOLVER asks for up to 1 MiB for each."""
    machine = SmallCard(free, each=2**20, solve=False)
    monkeypatch.setattr(Calls, "workspaces", lambda _, size, host: (0, size, 0, host))
    a = machine.xp.empty((2**20, 3, 3), "float32")
    vendor_eigen.xsyev_batched(machine, a, a[:, 0], 0, 1)()
    assert (sum(machine.batches), len(machine.batches)) == (2**20, calls)


class Lacking(Rehearsal):
    def __init__(self, part, error):
        super().__init__()
        self.part, self.error = part, error

    def vendor(self, library, name):
        if self.part in name:
            raise self.error(name)
        return super().vendor(library, name)


def test_a_route_with_no_memory_drops_only_itself():
    row = measure_problem(
        Lacking("XsyevBatched", MemoryError), Problem("eigh", "float32", 2, 3), CEILINGS
    )
    assert list(row["dropped"]) == ["XsyevBatched lower", "XsyevBatched upper"]
    assert report.ratio(row) > 0
    assert report.summary([row])[0].endswith("0 of 1 rows, and 1 dropped another route")


def test_a_row_whose_library_does_not_load_is_not_stored(monkeypatch, tmp_path, capsys):
    broken = partial(Worker, partial(Lacking, "Xpotrf", ImportError), CEILINGS)
    monkeypatch.setattr(benchmark, "worker_for", lambda *_: broken())
    results = ResultFile(tmp_path, machine := Rehearsal())
    assert (
        benchmark.measure(machine, results, [Problem("cholesky", "float32", 1, 3)], True, math.inf)
        == 1
    )
    assert results.rows == {}
    assert "MISSING, a library cannot be loaded: Xpotrf" in capsys.readouterr().out


def test_only_the_installed_generalized_solvers_are_tried():
    def tried(machine, batch=2):
        routes = case_for(Problem("eigh_generalized", "float32", batch, 3), machine.xp).routes(
            machine
        )
        return {route.name.split()[0] for route in routes if route.gated}

    assert tried(Rehearsal()) == {"Xsygvd", "XsygvStridedBatched"}
    assert tried(Rehearsal(), 65) == {"XsygvStridedBatched"}
    assert tried(Lacking("XsygvStrided", AttributeError)) == {"Xsygvd"}
    assert tried(Lacking("Xsygv", AttributeError)) == set()


class WithModes(Rehearsal):
    """`known` has the modes that each library accepts. One that is left out has no such call."""

    def __init__(self, **known):
        super().__init__()
        self.known, self.modes = known, {"cusolver": 1, "cublas": 16}

    def vendor(self, library, name):
        def get(out):
            ctypes.c_int.from_address(out).value = self.modes[library]

        def set_mode(mode):
            if mode not in self.known[library]:
                raise RuntimeError("invalid value")
            self.modes[library] = mode

        if library in self.known and name.endswith("MathMode"):
            return get if name == "GetMathMode" else set_mode
        return super().vendor(library, name)


NEWEST = {"cusolver": (1, 2, 4, 6), "cublas": (0, 4, 8, 16)}


@pytest.mark.parametrize(
    ("known", "single", "double"),
    [
        (NEWEST, {"cusolver": 2, "cublas": 4}, {"cusolver": 4, "cublas": 8}),
        (NEWEST | {"cusolver": (1, 2)}, {"cusolver": 2, "cublas": 4}, {"cublas": 8}),
        ({"cublas": (0, 4, 16)}, {"cublas": 4}, {}),
    ],
)
def test_each_release_gets_the_modes_that_it_has(known, single, double):
    machine = WithModes(**known)
    found = [vendor_modes.emulation_modes(machine, dtype) for dtype in ("complex64", "float64")]
    assert (found, machine.modes) == ([single, double], WithModes().modes)


def row_with(monkeypatch, op, n, timings):
    """Routes take 100 us and are within eps, but for `timings`. Also each one's modes."""
    machine, seen = WithModes(**NEWEST), {}

    def timed(machine, route, error, to_beat):
        seen[route.name] = *machine.modes.values(), *error(None)
        if isinstance(outcome := timings.get(route.name, (1e-16, 100)), Exception):
            raise outcome
        return Timing(*outcome, 0.1, 1)

    monkeypatch.setattr("cholsolve.measure.measurement.time_route", timed)
    monkeypatch.setattr(Case, "error", lambda *_: tuple(machine.modes.values()))
    row = measure_problem(machine, Problem(op, "float64", 1, n), CEILINGS)
    assert machine.modes == WithModes().modes
    return row, seen


def test_emulation_counts_if_it_passes_the_gate_and_is_then_turned_off(monkeypatch):
    timings = {
        "ours": (8e-16, 10),
        "potrf lower, emulation on": (1e-15, 5),
        "potrf upper, emulation on": RuntimeError("refused"),
        "Xpotrf upper, emulation on": (8e-16, 30),
    }
    row, seen = row_with(monkeypatch, "cholesky", 256, timings)
    assert row["vendor_route"] == "Xpotrf upper, emulation on"
    assert (report.ratio(row), report.ratio(row, "native")) == (3, 10)
    assert row["dropped"] == {
        "potrf lower, emulation on": "residual 1.0e-15 misses the gate",
        "potrf upper, emulation on": "RuntimeError: refused",
    }
    emulated = {name for name in seen if name.endswith("emulation on")}
    assert len(emulated) == len(seen.keys() - emulated - {"ours", "cupy"})
    assert {seen[name] for name in emulated} == {(4, 8, 1, 0)}  # Its check is native.
    assert {seen[name] for name in seen.keys() - emulated} == {(1, 16, 1, 16)}
    assert not row_with(monkeypatch, "cholesky", 255, timings)[1].keys() & emulated


def test_the_time_with_emulation_is_kept_where_it_loses(monkeypatch):
    timings = {"ours": (1e-16, 10), "potrf lower": (1e-16, 40)}
    row, _ = row_with(monkeypatch, "cholesky", 256, timings)
    assert [report.ratio(row, kind) for kind in ("vendor", "native", "emulated")] == [4, 4, 10]


def test_a_gated_route_does_not_loosen_our_gate(monkeypatch):
    timings = {"ours": (5e-15, 1), "Xsygvd lower": (2e-15, 50), "Xsygvd upper": (3e-15, 20)}
    row, _ = row_with(monkeypatch, "eigh_generalized", 3, timings)
    assert (row["vendor_route"], list(row["dropped"])) == ("Xsygvd lower", ["ours", "Xsygvd upper"])


def test_with_no_memory_for_any_reference_ours_need_only_be_right(monkeypatch):
    row, _ = row_with(monkeypatch, "eig", 3, {"ours": (1e-14, 7), "Xgeev": MemoryError()})
    assert (row["ours_us"], row["vendor_us"], list(row["dropped"])) == (7, None, ["Xgeev"])
    row, _ = row_with(monkeypatch, "eig", 3, {"ours": (1e-12, 7), "Xgeev": MemoryError()})
    assert row["ours_us"] is None
