"""The panels of a large LU, however blocks and streams are scheduled and on cards of any size."""

import numpy as np
import pytest
import scipy.linalg

import cholsolve
from cholsolve.algorithms import lu
from cholsolve.api.internal.aten import lu_factor_ex
from cholsolve.dispatch.plans import enqueue
from cholsolve.emulator.device import Emulator
from cholsolve.emulator.library import EmulatorError
from cholsolve.launches.arguments import INDEX
from cholsolve.launches.lu import ResidentPanels, lu_panel
from cholsolve.measure import gates
from cholsolve.measure.inputs import normal
from cholsolve.measure.request import Request
from cholsolve.runtime.plan import Launch, Plan, Stream
from cholsolve.runtime.view import dense
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.lu import TALLEST_RESIDENT, LuPanel, LuResident
from cholsolve.tuning.table import Row
from tests.support.devices import get, put
from tests.support.lu_paths import lu_path
from tests.support.paths import recorded_plans, scratch_bytes
from tests.support.streams import stream_first


def factors_of(device, a):
    return tuple(map(get, cholsolve.lu_factor(put(device, a))))


def assert_lapacks(a, packed, pivots):
    assert gates.lu(a, packed, pivots) <= 1
    assert np.array_equal(pivots, [scipy.linalg.lu_factor(matrix)[1] for matrix in a])


def kernels_in(plan):
    return [step.kernel.name for step in plan.steps if isinstance(step, Launch)]


def one_panel(plan, table, panel, pivots):
    config = table.for_batch(1).choose("lu", panel.dtype, n=panel.rows, longest=panel.rows)
    if isinstance(config, LuPanel):
        lu_panel(plan.main, config, panel, pivots, None)
    else:
        ResidentPanels(plan).launch(config, panel, pivots, 0)


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [
        ("float32", 1000),
        ("float32", 2100),
        *(
            pytest.param(dtype, rows, marks=pytest.mark.slow)
            for dtype in ("float64", "complex64", "complex128")
            for rows in (500, 1100)
        ),
    ],
)
def test_a_panel_of_full_height_has_lapacks_pivots(device, dtype, rows):
    a = normal(np, (rows, 64), dtype)
    # Equal candidates in different threads, warps and blocks, and columns with none.
    a[[rows - 1, rows // 2, 72, 41, 40], 0] = 9, -9, 9, -9, 9
    a[:, [5, 32]] = 0
    arrays = put(device, a), put(device, np.zeros(64, INDEX))
    with device.activated():
        enqueue(device, one_panel, arrays, (2, 1))
    packed, pivots, _ = scipy.linalg.get_lapack_funcs("getrf", [a])(a)
    assert pivots[0] == 40
    assert np.array_equal(get(arrays[1]), pivots)
    np.testing.assert_allclose(get(arrays[0]), packed, rtol=0, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.emulator
def test_more_blocks_than_a_warp_has_lanes():
    device, a = Emulator(check=True), normal(np, (36 * 32, 8), "float32")
    a[[-1, -70, 100], 0], a[-3, 1] = (9, -9, 9), 50  # Blocks 35, 33 and 3 tie, and then 35 wins.
    arrays = put(device, a), put(device, np.zeros(8, INDEX))
    with lu_path(device, "float32", "resident"), device.activated():
        enqueue(device, one_panel, arrays, (2, 1))
    packed, pivots, _ = scipy.linalg.lapack.sgetrf(a)
    assert np.array_equal(get(arrays[1]), pivots)
    np.testing.assert_allclose(get(arrays[0]), packed, rtol=0, atol=1e-4)


@pytest.mark.emulator
@pytest.mark.parametrize(("limit", "launches"), [(0, 0), (2, 5 + 3), (3, 5 + 2), (7, 3 + 1)])
def test_a_smaller_card_takes_fewer_matrices_at_once_or_the_slower_panel(
    monkeypatch, limit, launches
):
    """Each 32 rows of a panel need a block. The slower panel is half as wide."""
    device, a = Emulator(check=True, resident_limit=limit), normal(np, (5, 70, 70), "float32")
    with lu_path(device, "float32", "resident"), recorded_plans(monkeypatch) as plans:
        assert_lapacks(a, *factors_of(device, a))
    assert kernels_in(plans[0]).count("lu_resident") == launches
    assert ("lu_tall" in kernels_in(plans[0])) == (limit < 3)


@pytest.mark.emulator
@pytest.mark.parametrize("path", ["resident", "tall"])
@pytest.mark.parametrize("residency", [1, 2, 64])
def test_any_interleaving_of_blocks_gives_the_same_bits(path, residency):
    a, results = normal(np, (2, 70, 70), "float32"), []
    for device in Emulator(check=True, residency=residency, seed=residency), Emulator():
        with lu_path(device, "float32", path):
            results.append(factors_of(device, a))
    np.testing.assert_equal(*results)


def in_both_orders(a, width):
    device, results = Emulator(check=True), []
    row = Row("float32", LuResident(32, 1, width=width), {"longest": TALLEST_RESIDENT})
    for first in 0, 1:
        with preferring(device.sm, [row]), stream_first(device, first):
            results.append(factors_of(device, a))
    return results


@pytest.mark.emulator
@pytest.mark.parametrize(("n", "width"), [(131, 32), (200, 160)])
def test_either_stream_may_run_first(n, width):
    a = normal(np, (1, n, n), "float32")
    results = in_both_orders(a, width)
    np.testing.assert_equal(*results)
    assert_lapacks(a, *results[0])


@pytest.mark.emulator
def test_without_its_waits_it_may_not(monkeypatch):
    wait = Stream.wait

    def only_at_the_start(stream, other):
        if not stream.number or "lu_resident" not in kernels_in(stream.plan):
            wait(stream, other)

    monkeypatch.setattr(Stream, "wait", only_at_the_start)
    with pytest.raises(EmulatorError, match="stream"):
        np.testing.assert_equal(*in_both_orders(normal(np, (1, 100, 100), "float32"), 32))


@pytest.mark.parametrize(("path", "n"), [("default", 64), ("resident", 64)])
def test_equal_rows_cancel_across_the_panels_of_one_launch(device, dtype, path, n):
    a = normal(np, (3, n, n), dtype)
    a[:, -1] = a[:, 0]
    with lu_path(device, dtype, path):
        assert not cholsolve.det(a).any()


@pytest.mark.parametrize(("n", "padded"), [(255, 0), (300, 0), (301, 320), (4095, 4096)])
def test_only_rows_that_are_not_aligned_are_padded_and_only_once(n, padded):
    f4, table = np.dtype("float32"), default_table(90)
    a, factor, solve = dense(0, f4, (n, n)), Plan(3, 132), Plan(1, 132)
    lu.lu_factor(factor, table, dense(1, f4, (n, n)), dense(2, INDEX, (n, 1)), a)
    lu.lu_factor(solve, table, *lu.room_for_factors(solve, table, a, f4), a)
    for plan, order in (factor, padded), (solve, padded or n):
        assert 0 <= sum(scratch_bytes(plan).values()) - 4 * order**2 < 32768


@pytest.mark.emulator
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Diagonal number")
@pytest.mark.parametrize(("dtype", "layout"), [("float64", "F"), ("complex128", "C")])
def test_with_slow_fp64_few_matrices_are_spread_over_the_blocks_to_spare(
    monkeypatch, dtype, layout
):
    a = normal(np, (2, 131, 131), dtype)
    a[1, :, 70], results = 0, []
    for limit, blocks in (40, 2 * 5), (12, 2 * 3), (0, 0):
        device = Emulator(89, check=limit == 40, resident_limit=limit)
        with recorded_plans(monkeypatch) as plans:
            results.append([*map(get, lu_factor_ex(put(device, a, layout)))])
        launches = [step for step in plans[0].steps if isinstance(step, Launch)]
        grids = [step.grid.matrices for step in launches if step.kernel.name == "lu_resident"]
        assert max(grids, default=0) == blocks
        assert_lapacks(a, *results[-1][:2])
        assert results[-1][2].tolist() == [0, 71]
    np.testing.assert_equal(*results[:2])


@pytest.mark.parametrize(("batch", "n", "spread"), [(1, 127, 0), (8, 128, 1), (9, 128, 0)])
def test_only_few_matrices_from_order_128_are_spread(batch, n, spread):
    for sm, dtype in (89, "float64"), (89, "float32"), (90, "float64"):
        launches = Request("lu_factor", ((batch, n, n),), dtype, {}).plan(Emulator(sm)).launches()
        assert (len(launches) > 1) == (spread and (sm, dtype) == (89, "float64"))
