"""QR by several blocks and on two streams, however a card schedules them."""

import numpy as np
import pytest
import scipy.linalg

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import normal
from cholsolve.measure.request import Request
from cholsolve.runtime.plan import Launch
from tests.support import general
from tests.support.devices import assign, get, put, using
from tests.support.paths import recorded_plans
from tests.support.qr_paths import qr_path
from tests.support.streams import stream_first


def factored(device, a, path):
    with qr_path(device, a.dtype.name, path):
        return [*map(get, cholsolve.geqrf(put(device, a)))]


def gate(a, h, tau):
    """With LAPACK's own orgqr, so the format is checked too."""
    orgqr, k = scipy.linalg.get_lapack_funcs("orgqr", (a,)), tau.shape[-1]
    q = np.stack([orgqr(one[:, :k], scalars)[0] for one, scalars in zip(h, tau, strict=True)])
    return gates.qr(a, q, h[:, :k])


def launches(plans):
    return [step for plan in plans for step in plan.steps if isinstance(step, Launch)]


@pytest.mark.emulator
@pytest.mark.parametrize("path", ["resident", "tsqr"])
def test_any_interleaving_gives_the_same_bits(path):
    a = general.mixed(100, 20, "float32", [general.low_rank, general.zero_columns])
    expected = factored(Emulator(), a, path)
    for seed in 1, 2:
        results = factored(Emulator(check=True, residency=seed, seed=seed), a, path)
        assert all(map(np.array_equal, results, expected))


@pytest.mark.emulator
@pytest.mark.parametrize(("limit", "blocks"), [(0, None), (3, 2), (4, 4), (11, 8), (132, 12)])
def test_a_smaller_card_takes_matrices_in_turn_or_by_tsqr(monkeypatch, limit, blocks):
    """A matrix needs four resident blocks, and its stack of TSQR two or three."""
    a = general.mixed(120, 9, "float32", [general.dense, general.low_rank, general.zero_columns])
    with recorded_plans(monkeypatch) as plans:
        results = factored(Emulator(check=True, resident_limit=limit), a, "resident")
    assert gate(a, *results) <= 1
    grids = {launch.kernel.name: launch.grid.matrices for launch in launches(plans)}
    assert grids.get("qr_resident") == blocks


@pytest.mark.emulator
@pytest.mark.parametrize("shape", [(165, 161), (140, 201)], ids=str)
def test_look_ahead_gives_the_same_bits_whichever_stream_runs_first(monkeypatch, shape):
    device, a = Emulator(check=True), general.mixed(*shape, "float32", [general.zero_columns])
    with recorded_plans(monkeypatch) as plans:
        expected = factored(device, a, "tsqr")
    assert {launch.stream for launch in launches(plans)} == {0, 1}
    assert gate(a, *expected) <= 1
    for first in 0, 1:
        with stream_first(device, first):
            assert all(map(np.array_equal, factored(Emulator(), a, "tsqr"), expected))


@pytest.mark.parametrize(
    ("n", "width", "streams"), [(256, 64, 1), (257, 64, 1), (385, 128, 1), (513, 128, 2)]
)
def test_blocks_of_reflectors_fill_whole_tiles(n, width, streams):
    steps = Request("geqrf", ((n, n),), "float64", {}).plan(Emulator()).launches()
    blocks = [step.grid.rows for step in steps if step.kernel.name == "finish_reflectors"]
    assert blocks[0] == width
    assert len({step.stream for step in steps}) == streams


def test_a_graph_of_look_ahead_and_tsqr_replays_on_new_values(unchecked):
    old, new = normal(np, (2, 1, 140, 135), "float32")
    expected = factored(unchecked, new, "tsqr")
    with qr_path(unchecked, "float32", "tsqr"), using(unchecked, stream := unchecked.new_stream()):
        a = put(unchecked, old)
        stream.begin_capture()
        results = cholsolve.geqrf(a)
        graph = stream.end_capture()
        assign(a, new)
        graph.launch(stream)
        assert all(map(np.array_equal, map(get, results), expected))


@pytest.mark.parametrize("shape", [(3000, 3), (40_000, 3)], ids=str)
def test_the_columns_of_a_tall_identity_need_no_reflection(unchecked, shape):
    a = np.eye(*shape, dtype="float32")
    h, tau = factored(unchecked, a, "default")
    assert np.array_equal(h, a)
    assert not tau.any()


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1300, 30), (1100, 70), (33_000, 5)], ids=str)
def test_the_default_panels_at_every_rank(unchecked, dtype, shape):
    """By narrow resident blocks, by wide ones, and by TSQR."""
    a = general.mixed(*shape, dtype, [general.huge, general.low_rank, general.ones])
    assert gate(a, *factored(unchecked, a, "default")) <= 1
