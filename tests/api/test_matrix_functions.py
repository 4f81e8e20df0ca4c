"""`sqrtmh`, `logmh`, `expmh` and `powmh`, against SciPy's matrix functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cholsolve
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint
from tests.support import families, spectra

DEFINITE = families.shifted, families.low_rank, families.tridiagonal, families.diagonal
INDEFINITE = spectra.indefinite, spectra.repeated, spectra.clustered, spectra.zero


def assert_gates(n, dtype, UPLO="L"):
    definite = np.stack([families.make(family, n, dtype) for family in DEFINITE])
    indefinite = spectra.hermitian(n, dtype, INDEFINITE)
    calls = [("sqrtmh", definite), ("logmh", definite), ("powmh", definite, -0.25)]
    for name, a, *p in [*calls, ("expmh", indefinite), ("powmh", indefinite, 3)]:
        f = getattr(cholsolve, name)(families.only_triangle(a, UPLO == "U"), *p, UPLO)
        assert gates.matrix_function(name, a, f, *p) <= 1, (name, p)


@pytest.mark.parametrize(("n", "UPLO"), [(1, "L"), (3, "U"), (7, "L")])
def test_the_gates(dtype, n, UPLO):
    assert_gates(n, dtype, UPLO)


@pytest.mark.slow
def test_the_gates_through_the_tridiagonal_form(dtype, monkeypatch):
    monkeypatch.setenv("CHOLSOLVE_EMULATOR_CHECK", "0")
    assert_gates(35, dtype)


def test_after_a_hand_off(dtype, hand_off_above, device, standin):
    if standin:
        pytest.skip("the stand-in has no cuSOLVER")
    hand_off_above(4, "eigh")
    assert_gates(5, dtype, "U")
    with pytest.raises(cholsolve.LinAlgError) as raised:
        cholsolve.logmh(np.array([1, -1, np.nan], dtype)[:, None, None] * np.eye(5, dtype=dtype))
    assert raised.value.info.tolist() == [0, 1, 1]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("p", [-3, -1, -0.5, 0, 1e-3, 1 / 3, 1, 2, 2.5])
def test_powers_keep_their_digits_over_the_whole_range(dtype, p):
    limits = np.finfo(dtype)
    w = (float(limits.max) ** np.linspace(-0.99, 0.99, 41)) ** (1 / max(abs(p), 1))
    w = np.concatenate([w, -w] if p == round(p) else [w]).astype(dtype)
    f = cholsolve.powmh(w[:, None, None], p)[:, 0, 0]
    assert_allclose(f, w.astype(np.longdouble) ** p, 3 * limits.eps)


def test_a_semidefinite_matrix_has_roots(dtype):
    x = families.gaussian((20, 6, 2), dtype, 0).astype(dtype)
    a = x @ adjoint(x)
    assert (cholsolve.eigvalsh(a) < 0).any()
    for root in cholsolve.sqrtmh(a), cholsolve.powmh(a, 0.5):
        assert_allclose(root @ root, a, atol=30 * np.finfo(dtype).eps * abs(a).max())


@pytest.mark.parametrize(
    ("name", "p", "fails"),
    [
        ("sqrtmh", (), [0, 0, 0, 1, 0, 1, 1]),
        ("logmh", (), [0, 1, 1, 1, 0, 1, 1]),
        ("expmh", (), [0, 0, 0, 0, 1, 1, 1]),
        ("powmh", (1.5,), [0, 0, 0, 1, 0, 1, 1]),
        ("powmh", (-0.5,), [0, 1, 1, 1, 0, 1, 1]),
        ("powmh", (-1,), [0, 1, 0, 0, 0, 1, 1]),
        ("powmh", (0,), [0, 0, 0, 0, 0, 1, 1]),
        ("powmh", (1e300,), [1, 0, 0, 0, 1, 1, 1]),
    ],
)
def test_mixed_failures(name, p, fails):
    a = np.stack([np.diag([w, 1]) for w in (2, 0, -1e-7, -1e-4, 100, np.nan, np.inf)]).astype("f")
    with pytest.raises(cholsolve.LinAlgError, match=r"has a.* eigenvalue") as raised:
        getattr(cholsolve, name)(a, *p)
    assert raised.value.info.tolist() == fails
    f = getattr(cholsolve, name)(a, *p, check=False)
    assert_array_equal(np.isnan(f), np.broadcast_to(np.reshape(fails, (-1, 1, 1)), f.shape))


def test_a_bad_power_is_named():
    for p, error in (np.nan, ValueError), (1j, TypeError), ([1, 2], TypeError), ("U", TypeError):
        with pytest.raises(error, match="p must be"):
            cholsolve.powmh(np.eye(2), p)


def test_the_gate_can_fail():
    a, root = np.array([[5.0, 4], [4, 5]]), np.array([[2.0, 1], [1, 2]])
    assert gates.matrix_function("sqrtmh", a, root) <= 1
    assert gates.matrix_function("sqrtmh", a, root * (1 + 1e-13)) > 1
