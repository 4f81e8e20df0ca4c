"""Cholesky whose updates are products by digits, with no guard."""

import numpy as np
import pytest
import scipy.linalg

import cholsolve
from cholsolve.algorithms import int8
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.config_gate import on_device
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.table import Row
from tests.algorithms.int8 import inputs
from tests.algorithms.test_cholesky import lower_factor
from tests.algorithms.test_cholesky_fp16 import graded, graded_columns, uniform
from tests.support import families
from tests.support.devices import LAYOUTS, get, put
from tests.support.streams import stream_first

pytestmark = pytest.mark.usefixtures("on_int8")

EVERY = (*families.FAMILIES, graded, graded_columns, uniform, *inputs.DEFINITE)


@pytest.mark.parametrize(
    ("n", "upper"), [(141, True), pytest.param(262, False, marks=pytest.mark.slow)]
)
def test_families(unchecked, dtype, n, upper):
    a = np.stack([families.make(family, n, dtype) for family in EVERY])
    for family, matrix, factor in zip(EVERY, a, lower_factor(unchecked, a, upper), strict=True):
        assert gates.cholesky(matrix, factor) <= 1, family


@pytest.mark.parametrize(("dtype", "first"), [("float64", 0), ("float64", 1), ("complex128", 1)])
def test_digits_last_whichever_stream_runs_first(device, dtype, first):
    a = families.make(families.row_scaled, 270, dtype)
    with stream_first(device, first):
        assert gates.cholesky(a, lower_factor(device, a)) <= 1


def test_in_place_in_any_layout(unchecked, dtype):
    a = families.easy((2,), 131, dtype)
    for layout in LAYOUTS:
        stored = put(unchecked, families.only_triangle(a, False), layout)
        cholsolve.cholesky(stored, out=stored)
        assert not np.triu(get(stored), 1).any(), layout
        assert gates.cholesky(a, get(stored)) <= 1, layout


def test_pieces_that_fit_the_room_change_no_bit(unchecked, dtype, monkeypatch):
    a = families.easy((2,), 330, dtype)
    expected = lower_factor(unchecked, a)
    monkeypatch.setattr(int8, "ROOM", 2**17)
    with stream_first(unchecked, 0):
        assert np.array_equal(lower_factor(unchecked, a), expected)


def test_a_failure_names_its_pivot_and_spares_the_other_matrices(device, dtype):
    a = families.easy((4,), 140, dtype)
    alone = lower_factor(device, a[3])
    a[0, 70, 70], a[1, 135, 3], a[2, 130, 66] = -1, np.nan, np.inf
    factor, info = on_device(device, cholsolve.cholesky_ex, a)
    assert info.tolist() == [71, 136, 131, 0]
    assert np.array_equal(factor[3], alone)


def test_ordinary_matrices_never_fall_back(emulator, dtype):
    """Then the only FMA for each sum is the one that subtracts it."""
    kinds = families.shifted, families.rbf, families.row_scaled, families.diagonal
    with emulator.counting() as launches:
        lower_factor(emulator, np.stack([families.make(kind, 192, dtype) for kind in kinds]))
    assert 0 < inputs.issued(launches, "fma") <= inputs.issued(launches, "cvt.f64")


@pytest.mark.emulator
def test_the_dropped_digits_of_equal_entries_do_not_add_up():
    """Each row of the panel has one large entry, and its others all have unlucky digits."""
    n, config = 512, default_table(89).choose("potrf", np.dtype(float), n=8192, batch=1)
    below = np.eye(64, n) + 2.980278059487958e-05
    a = np.block([[np.eye(n), below.T], [below, below @ below.T + 0.1 * np.eye(64)]])
    with preferring(89, [Row("float64", config)]):
        rows = lower_factor(Emulator(89), a)[n:].astype(np.longdouble)
    # In double precision, the residual's own rounding would hide ours.
    residual = np.tril(a[n:, n:] - rows @ rows.T, -1)
    assert config.width == n
    assert abs(residual).max() < 0.1 * np.finfo(float).eps


@pytest.mark.slow
def test_seven_digits_are_too_few_for_one_large_entry_in_each_row(emulator, spoiled):
    a = families.make(inputs.spiky_factor, 1280, "float64")
    assert gates.cholesky(a, lower_factor(emulator, a)) <= 1
    device = spoiled(*inputs.SEVEN_DIGITS)
    assert gates.cholesky(a, lower_factor(device, a)) > 1


def solution_error(device, dtype):
    """Of the worst entry, for heat that starts at one end."""
    a = families.make(inputs.diffusion, 200, dtype)
    b = (np.random.default_rng(0).permutation(200) == 0).astype(dtype)
    exact = scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), b)
    assert abs(exact).min() < 1e-80
    x = scipy.linalg.cho_solve((lower_factor(device, a), True), b)
    return abs(x / exact - 1).max()


def test_diffusion_is_right_entry_by_entry(unchecked, dtype):
    assert solution_error(unchecked, dtype) < 1e-14


@pytest.mark.slow
def test_diffusion_needs_its_updates_in_fp64(spoiled):
    device = spoiled("gemm_int8.cu", "(terms == 0) |", "true |")
    assert solution_error(device, "float64") > 1e-6


def test_a_complex_step_gives_the_derivative(unchecked):
    """The factor of A + 1e-20 i S has imaginary parts that are linear in S."""
    a = families.make(inputs.correlation, 140, "float64") + np.eye(140)
    skew = np.tril(families.gaussian((140, 140), "float64", 1), -1)
    a = a + 1e-20j * (skew - skew.T)
    ours, theirs = lower_factor(unchecked, a).imag, scipy.linalg.cholesky(a, lower=True).imag
    assert np.linalg.norm(ours - theirs) < 1e-14 * np.linalg.norm(theirs)
