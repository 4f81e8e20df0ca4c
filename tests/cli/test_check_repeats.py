"""The large cases that `check` repeats on a card: planned at full size, and run at a small one."""

import functools
import itertools

import numpy as np
import pytest

import cholsolve
from cholsolve.dispatch.planner import Planner
from cholsolve.emulator.device import Emulator
from cholsolve.launches.catalog import kernels_of
from cholsolve.measure import inputs
from cholsolve.measure.check import repeats, suite
from cholsolve.runtime.plan import Launch
from cholsolve.tuning.active import default_table

SMALL = {case: (2, *(min(n, 6) for n in shape[1:])) for _, case, shape in repeats.CASES}


@pytest.fixture(autouse=True)
def streams_as_on_a_card(monkeypatch):
    """`with` makes a stream of CuPy's the current one, as `using` does the emulator's."""

    class Entered:
        def __init__(self, device):
            self.device, self.stream = device, device.new_stream()

        def __enter__(self):
            self.using = self.device.using(self.stream)
            self.using.__enter__()

        def __exit__(self, *error):
            return self.using.__exit__(*error)

    on_a_card, pair = repeats._streams, functools.cache(lambda x: (Entered(x), Entered(x)))
    monkeypatch.setattr(
        repeats, "_streams", lambda x: pair(x) if isinstance(x, Emulator) else on_a_card(x)
    )


@pytest.fixture
def outcome(device, monkeypatch):
    def outcome(case):
        monkeypatch.setattr(repeats, "CASES", [("a case", case, SMALL[case])])
        (result,) = suite.run([c for c in suite.repeats_for() if c.dtype == "float32"], device)
        return result

    return outcome


def spoil(monkeypatch, device, which, change):
    """Changes those results that the host fetches whose number, from 0, is in `which`."""
    download, numbers = device.download, itertools.count()

    def spoiled(array):
        result = download(array)
        if next(numbers) in which:
            change(result)
        return result

    monkeypatch.setattr(device, "download", spoiled)


@pytest.mark.parametrize("case", SMALL, ids=[*{c: name for name, c, _ in repeats.CASES}.values()])
def test_a_case_passes_unless_every_repeat_is_wrong_alike(outcome, device, monkeypatch, case):
    assert outcome(case).failure is None

    def scale(result):
        result *= 1.01 if result.dtype.kind in "fc" else 1

    spoil(monkeypatch, device, range(100), scale)
    assert outcome(case).failure.endswith("times the allowed error")


@pytest.mark.parametrize("repeat", [0, 5])
def test_one_bit_of_one_repeat_is_found(outcome, device, monkeypatch, repeat):
    def negate_a_zero(factor):
        factor[-1, 0, -1] = -0.0

    spoil(monkeypatch, device, [2 + repeat], negate_a_zero)
    assert "1 of 6 repeats on two streams differ" in outcome(repeats._cholesky).failure


def test_both_streams_are_given_all_their_work_before_the_host_waits(device, monkeypatch):
    events, download = [], device.download

    def cholesky(a):
        events.append(device.current_stream())
        return cholsolve.cholesky(a, check=False)

    monkeypatch.setattr(device, "download", lambda x: events.append("wait") or download(x))
    repeats.Repeater(device, "float32").run(cholesky, np.eye(3, dtype="float32"))
    alone, _, _, _, first, second, *rest = events
    assert rest == [first, second] * 2 + ["wait"] * 6
    assert alone != first != second != alone


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_at_full_size_every_kernel_that_waits_has_several_blocks(monkeypatch, dtype):
    monkeypatch.setattr(inputs, "normal", lambda xp, shape, dtype, seed=0: np.zeros(shape, dtype))
    launches = []
    for check in (check for check in suite.repeats_for() if check.dtype == dtype):
        for planned in Planner(Emulator(90)).follow(check.error).plans:
            launches += [step for step in planned.plan.steps if isinstance(step, Launch)]

    # They are not compiled beforehand, so the other checks must have them all.
    assert {launch.kernel for launch in launches} <= {*kernels_of(default_table(90).rows)}
    shared = {x.kernel.name for x in launches if x.grid.matrices * x.grid.rows > 2}
    assert shared >= {
        *("potrf_panel", "update", "trsm_tile", "trsm_vector", "lu_resident", "lu_tall"),
        *("qr_resident", "sytrd_resident", "sytrd_peers", "pstrf_block", "sum_parts"),
        *(["gemm_fp16"] if dtype in ("float32", "complex64") else []),
    }
    # Resident blocks go on to another matrix if there are more of those than sets of blocks.
    for name, sets in ("qr_resident", -2), ("sytrd_resident", -1):
        own = [launch.arguments for launch in launches if launch.kernel.name == name]
        assert any(arguments[0].count > arguments[sets] for arguments in own), name
