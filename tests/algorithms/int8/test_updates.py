"""LU, triangular solves, inverses and QR, whose updates are guarded products by digits."""

import numpy as np
import pytest
import scipy.linalg

import cholsolve
from cholsolve.measure import errors, gates
from cholsolve.measure.config_gate import on_device
from cholsolve.tuning.active import preferring
from cholsolve.tuning.lu import LuPanel
from tests.algorithms.int8 import inputs
from tests.support import families
from tests.support.paths import forcing, recorded_plans
from tests.support.streams import stream_first

pytestmark = pytest.mark.usefixtures("on_int8")


@pytest.fixture
def call(monkeypatch):
    """`on_device`, for a call that must launch a product on INT8."""

    def checked(device, function, *arrays, **options):
        with preferring(device.sm, []), recorded_plans(monkeypatch) as plans:
            results = on_device(device, function, *arrays, **options)
        assert "gemm_int8" in inputs.kernels_in(plans)
        return results

    return checked


def panels_of_64(device, dtype):
    return forcing(device, dtype, LuPanel(256, 1 + (dtype == "float64"), cols=64, width=64))


def entry_gate(a, factors, pivots):
    """The root mean square of |P A - L U| / (|L| |U|), over four times LAPACK's or 4 eps."""

    def error(packed, swaps):
        packed = packed.astype(np.result_type(a, np.longdouble))
        rows = a[errors.row_order(swaps, len(a))]
        return np.mean(errors.product(errors.unit_lower(packed), np.triu(packed), rows) ** 2) ** 0.5

    return error(factors, pivots) / 4 / max(error(*scipy.linalg.lu_factor(a)), 2**-52)


@pytest.mark.parametrize(
    ("dtype", "n"),
    [
        ("float64", 110),
        *(pytest.param(t, 200, marks=pytest.mark.slow) for t in ("float64", "complex128")),
    ],
)
def test_lu_entry_by_entry(unchecked, call, dtype, n):
    a = inputs.general((n, n), dtype)
    with panels_of_64(unchecked, dtype):
        results = call(unchecked, cholsolve.lu_factor, a)
    for kind, *each in zip(inputs.GENERAL, a, *results, strict=True):
        assert gates.lu(*each) <= 1, kind
        assert entry_gate(*each) <= 1, kind


def test_without_the_guard_lu_misses_its_gate(spoiled, call):
    device, (a,) = (
        spoiled(*inputs.NO_GUARD),
        inputs.general((110, 110), "float64", 0, [inputs.row_step]),
    )
    with panels_of_64(device, "float64"):
        assert entry_gate(a, *call(device, cholsolve.lu_factor, a)) > 1e6


@pytest.mark.parametrize("first", [0, 1])
def test_each_stream_of_lu_has_its_own_digits(device, call, first):
    a = families.gaussian((165, 165), "float64", 0)
    with panels_of_64(device, "float64"), stream_first(device, first):
        assert entry_gate(a, *call(device, cholsolve.lu_factor, a)) <= 1


def factors(n, dtype):
    kinds = families.shifted, families.rbf, families.planted, families.row_scaled, *inputs.DEFINITE
    return np.stack([np.linalg.cholesky(families.make(kind, n, dtype)) for kind in kinds])


@pytest.mark.parametrize("upper", [False, True])
def test_triangular_solves(unchecked, call, dtype, upper):
    a = factors(101, dtype)
    a = a.swapaxes(1, 2) if upper else a
    b = np.resize(inputs.general((101, 35), dtype), (len(a), 101, 35))
    x = call(
        unchecked, cholsolve.solve_triangular, families.only_triangle(a, upper), b, upper=upper
    )
    assert gates.triangular_solve(a, b, x, lower=not upper) <= 1
    assert errors.product(a, x, b).max() < 101 * 2**-52  # Substitution's bound for each entry.


def test_vectors_that_share_a_matrix_do_not_change_each_other(device, call, dtype):
    a, b = factors(101, dtype)[0], families.gaussian((40, 101, 1), dtype, 0)
    before = call(device, cholsolve.solve_triangular, a, b, upper=False)
    b[3, 0], b[20, 5] = 1e30, np.nan
    after = call(device, cholsolve.solve_triangular, a, b, upper=False)
    assert np.array_equal(np.delete(before, [3, 20], 0), np.delete(after, [3, 20], 0))


@pytest.mark.parametrize("n", [101, pytest.param(200, marks=pytest.mark.slow)])
def test_inverses(unchecked, call, dtype, n):
    lower = factors(n, dtype)
    x = call(unchecked, cholsolve.inv_triangular, families.only_triangle(lower, False), upper=False)
    assert not np.triu(x, 1).any()
    assert gates.inverse(lower, x, triangular=True) <= 1
    some = lower[[0, 1, 4]]
    a = some @ some.conj().swapaxes(1, 2)
    assert gates.inverse(a, call(unchecked, cholsolve.cho_inverse, some)) <= 1
    a = inputs.general((n, n), dtype, 0, [inputs.plain, inputs.row_step, inputs.blocks])
    assert gates.general_solve(a, np.eye(n), call(unchecked, cholsolve.inv, a)) <= 1


@pytest.mark.slow
def test_a_large_diagonal_sends_little_of_an_inverse_back_to_fp64(emulator):
    """At this order the inverse's panels are halved, and so are the triangles in its products."""
    a = families.make(families.shifted, 1040, "float64") + 10**5 * np.eye(1040)
    with emulator.counting() as launches:
        x = on_device(emulator, cholsolve.cho_inverse, np.linalg.cholesky(a))
    assert gates.inverse(a, x) <= 1
    terms = inputs.issued(launches, "mma") * 16 * 8 * 32 / 37
    assert 32 * inputs.issued(launches, "fma") < terms / 4


@pytest.mark.parametrize("count", [2, pytest.param(None, marks=pytest.mark.slow)])
def test_qr(unchecked, call, dtype, count):
    a = inputs.general((200, 170), dtype)[:count]
    assert gates.qr(a, *call(unchecked, cholsolve.qr, a)) <= 1


@pytest.mark.slow
def test_eigh(device, call):
    """Eigenvectors are full of zeros and tiny entries, and only one triangle of A is updated."""
    a = families.make(families.rbf, 150, "float64")
    assert gates.eigh(a, *call(device, cholsolve.eigh, a)) <= 1
