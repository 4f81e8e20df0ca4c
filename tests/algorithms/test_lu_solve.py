"""The solves with LU factors that take one launch, and the steps that larger ones take."""

import numpy as np
import pytest
import scipy.linalg

import cholsolve
from cholsolve.api.internal.aten import lu_factor_from_1, lu_solve_from_1
from cholsolve.api.internal.keeping import solve_by_lu
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import normal, op
from cholsolve.measure.request import Request
from tests.support.devices import get, put
from tests.support.lu_paths import LU_PATHS, lu_path

# An order and a number of columns for each way of each kernel, and last for the steps.
PROBLEMS = [
    (3, 2),
    (3, 63),
    (7, 7),
    (7, 15),
    (13, 2),
    (13, 16),
    (27, 3),
    (27, 29),
    (33, 1),
    (45, 21),
    (70, 3),
]
PROBLEMS += [(70, 16), (97, 33)]


def lapacks_factors(a):
    factors, pivots = zip(*map(scipy.linalg.lu_factor, a), strict=True)
    return np.stack(factors), np.stack(pivots).astype("int32")


def launches(function, *shapes, **options):
    planned = Request(function, shapes, "float32", options).plan(Emulator()).launches()
    return [(launch.kernel.name, launch.grid.matrices) for launch in planned]


@pytest.mark.parametrize(("n", "columns"), PROBLEMS)
def test_each_trans_and_layout(device, dtype, n, columns):
    batch = 1 if n > 64 else 3
    a, b = normal(np, (batch, n, n), dtype), normal(np, (batch, n, columns), dtype, 1)
    factors, pivots = lapacks_factors(a)
    for trans, layout, side in ("N", "C", "F"), ("T", "F", "C"), ("C", "C", "reversed"):
        pair = put(device, factors, layout), put(device, pivots, side)
        x = get(cholsolve.lu_solve(pair, put(device, b, side), trans=trans))
        assert gates.general_solve(op(a, trans), b, x) <= 1


@pytest.mark.parametrize(("n", "columns"), PROBLEMS)
@pytest.mark.parametrize("trans", "NT")
def test_any_swaps_are_made_in_order_and_bad_factors_harm_no_others(device, n, columns, trans):
    """LAPACK never swaps with an earlier row, but a caller may."""
    pivots = np.tile(np.random.default_rng(n).integers(0, n, n, "int32"), (4, 1))
    factors, b = np.tile(np.eye(n, dtype="float32"), (4, 1, 1)), normal(np, (n, columns), "float32")
    swaps, expected = [*enumerate(pivots[0])], b.copy()
    for row, partner in swaps if trans == "N" else reversed(swaps):
        expected[[row, partner]] = expected[[partner, row]]
    pivots[0, -1], pivots[1, 0], factors[2, n // 2, n // 2] = n, -1, 0
    pair = put(device, factors), put(device, pivots)
    x = get(cholsolve.lu_solve(pair, put(device, b), trans=trans))
    assert np.isnan(x[:3]).any(axis=1).all()
    assert np.array_equal(x[3], expected)


@pytest.mark.parametrize(
    ("n", "columns"), [(5, 2), (4, 18), (13, 9), (45, 3), (45, 16), (70, 1), (70, 9)]
)
def test_a_solve_has_the_bits_of_its_two_halves(device, dtype, n, columns):
    a, b = normal(np, (2, n, n), dtype), put(device, normal(np, (2, n, columns), dtype, 1))
    a[0, :, n - 2] = 0
    stored = put(device, a, "F" if columns % 2 else "C")
    x, info = map(get, cholsolve.solve_ex(stored, b))
    assert gates.general_solve(a[1], get(b)[1], x[1]) <= 1
    assert np.isnan(x[0]).all()

    pair = cholsolve.lu_factor(stored)
    assert info.tolist() == [n - 1, 0]
    np.testing.assert_equal(get(cholsolve.lu_solve(pair, b)), x)
    np.testing.assert_equal([*map(get, solve_by_lu(stored, b, check=False))], [x, *map(get, pair)])


@pytest.mark.parametrize("n", [4, 13, 40])
@pytest.mark.parametrize("batch", [(5,), (2, 19)])
def test_vectors_that_share_their_factors(device, n, batch):
    a = normal(np, (*batch[:-1], 1, n, n), "complex64")
    b = normal(np, (*batch, n, 1), "complex64", 1)
    pair = cholsolve.lu_factor(put(device, a))
    x = get(cholsolve.lu_solve(pair, put(device, b), trans="C"))
    assert gates.general_solve(op(a, "C"), b, x) <= 1
    assert gates.general_solve(a, b, get(cholsolve.solve(put(device, a), put(device, b)))) <= 1


def test_shared_factors_with_pivots_of_their_own_are_not_gathered(device):
    pivots = np.stack([np.arange(40), np.full(40, 39)]).astype("int32")
    b = np.arange(40.0)
    x = get(cholsolve.lu_solve((put(device, np.eye(40)), put(device, pivots)), put(device, b)))
    assert np.array_equal(x, [b, np.roll(b, 1)])


def test_a_broadcast_matrix_is_factored_once_unless_that_costs_more():
    def solve(n, batch):
        return launches("solve", (n, n), (batch, n, 1), check=False)

    assert solve(4, 60_000) == [("gesv_thread", 60_000)]
    assert solve(32, 100) == [("gesv_warp", 100)]
    assert solve(32, 60_000) == [("getrf_warp", 1), ("getrs_block", 1)]
    assert solve(64, 2) == [("lu_panel", 1), ("getrs_block", 1)]


@pytest.mark.parametrize(("n", "batch"), [(32, 1100), (40, 3)])
def test_every_system_of_a_singular_broadcast_matrix_fails(unchecked, n, batch):
    a, b = np.diag(np.arange(n) != 5).astype("float32"), np.ones((batch, n, 1), "float32")
    x, info = map(get, cholsolve.solve_ex(put(unchecked, a), put(unchecked, b)))
    assert info.tolist() == [6] * batch
    assert np.isnan(x).all()


@pytest.mark.parametrize(("n", "kernel"), [(8, "gesv_thread"), (32, "gesv_warp"), (128, "")])
def test_a_launch_for_each_chunk(n, kernel):
    a, b, counts = (70_000, n, n), (70_000, n, 8), (65_536, 4_464)
    assert launches("solve_ex", a, b) == [(kernel or "lu_panel", count) for count in counts]
    assert launches("lu_solve", a, a[:2], b) == [(kernel or "getrs_block", c) for c in counts]


@pytest.mark.parametrize(("path", "n"), [*LU_PATHS.items(), ("warp", 24), ("block", 97)])
def test_pytorchs_form_has_pivots_from_1_and_any_layout(device, dtype, path, n):
    a, b = normal(np, (2, n, n), dtype), normal(np, (2, n, 33 if n == 97 else 2), dtype, 1)
    a[0, :, 2] = 0
    with lu_path(device, dtype, path):
        expected = [*map(get, cholsolve.lu_factor(put(device, a)))]
        for layout in ("F", "strided") if n == 33 else "F":
            found = lu_factor_from_1(put(device, a, "F"), out=put(device, 0 * a, layout))
            factors, pivots, info = map(get, found)
            np.testing.assert_equal([factors, pivots - 1], expected)
    x = lu_solve_from_1(*found[:2], put(device, b), trans="N", out=put(device, 0 * b, "F"))
    assert gates.general_solve(a[1], b[1], get(x)[1]) <= 1
    assert info.tolist() == [3, 0]
