"""Resident blocks trust only this run's mail, whatever their scratch held before."""

from contextlib import contextmanager

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.emulator.library import EmulatorError
from cholsolve.measure.inputs import normal
from cholsolve.runtime.plan import Launch, Plan
from tests.support.devices import assign, get, put, using
from tests.support.lu_paths import lu_path
from tests.support.paths import recorded_plans
from tests.support.qr_paths import qr_path

# Two matrices that each take several blocks, in every dtype.
CALLS = {
    "lu_resident": (cholsolve.lu_factor, (2, 70, 70)),
    "qr_resident": (cholsolve.geqrf, (2, 70, 37)),
    "sytrd_resident": (lambda a: [cholsolve.eigvalsh(a, check=False)], (2, 129, 129)),
}
CASES = [
    pytest.param(kernel, dtype, marks=[pytest.mark.slow] * (dtype != "float32"))
    for kernel in CALLS
    for dtype in ("float32", "complex128")
]


@contextmanager
def resident(device, dtype):
    with lu_path(device, dtype, "resident"), qr_path(device, dtype, "resident"):
        yield


def results_of(device, kernel, a):
    with resident(device, a.dtype.name):
        return [*map(get, CALLS[kernel][0](put(device, a)))]


def fill_scratch(monkeypatch, word):
    allocate = Emulator.scratch

    def filled(device, scratch):
        addresses, pieces = allocate(device, scratch)
        for piece in pieces:
            piece.values[: piece.shape[0] // 8 * 8].view("u8")[:] = word
            piece.data.allocation.initialised = True
        return addresses, pieces

    monkeypatch.setattr(Emulator, "scratch", filled)


def replays(device, kernel, values):
    """The results for each of `values`, from one graph with one scratch."""
    with resident(device, values.dtype.name), using(device, stream := device.new_stream()):
        a = put(device, values[0])
        stream.begin_capture()
        results = CALLS[kernel][0](a)
        graph = stream.end_capture()
        for matrices in values:
            assign(a, matrices)
            graph.launch(stream)
            yield [*map(get, results)]


@pytest.mark.parametrize(("kernel", "dtype"), CASES)
def test_a_graph_replays_on_the_mail_that_it_left(device, unchecked, monkeypatch, kernel, dtype):
    values = normal(np, (2, *CALLS[kernel][1]), dtype)
    with recorded_plans(monkeypatch) as plans:
        expected = [results_of(unchecked, kernel, a) for a in values]
    launches = [step for step in plans[0].steps if isinstance(step, Launch)]
    assert any(step.kernel.name == kernel and step.grid.matrices > 2 for step in launches)
    np.testing.assert_equal([*replays(device, kernel, values)], expected)


@pytest.mark.emulator
@pytest.mark.parametrize("kernel", CALLS)
def test_scratch_that_looks_like_mail_in_any_order_of_blocks(monkeypatch, kernel):
    """On a card that holds one matrix's blocks, so that the second goes on from its rounds."""
    a = normal(np, CALLS[kernel][1], "float32")
    expected = results_of(Emulator(), kernel, a)

    fill_scratch(monkeypatch, 1 << 32 | 0x40400000)  # 3.0, in the first round.
    for seed in 1, 2, 3:
        device = Emulator(check=seed == 1, seed=seed, resident_limit=3)
        np.testing.assert_equal(results_of(device, kernel, a), expected)


@pytest.mark.emulator
@pytest.mark.parametrize("kernel", CALLS)
def test_a_plan_that_does_not_clear_its_mail_is_reported(monkeypatch, kernel):
    add = Plan.add

    def without_clearing(plan, launch):
        if launch.kernel.name == "clear":  # Only its first word, but the scratch keeps its size.
            launch = launch._replace(arguments=(launch.arguments[0], np.int32(0)))
        add(plan, launch)

    monkeypatch.setattr(Plan, "add", without_clearing)
    fill_scratch(monkeypatch, 0)
    runs = replays(Emulator(check=True), kernel, normal(np, (2, *CALLS[kernel][1]), "float32"))
    next(runs)
    with pytest.raises(EmulatorError, match="not cleared"):
        next(runs)
