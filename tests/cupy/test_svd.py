"""The SVD family's hand-off and its tall Dask graph, on CuPy arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cholsolve

A, B = np.array([[4, -2j], [2j, 10]]), np.array([1, 2j])
WIDE = np.float32([[4e6, 1, 2, 3], [4e6, 2, 4, 7]])


@pytest.fixture
def handed_off(cupy, monkeypatch, hand_off_above, standin):
    def on_host(function):
        def call(*arrays, **options):
            found = function(*(x.get() for x in arrays), **options)
            return [*map(cupy.asarray, found)] if isinstance(found, tuple) else cupy.asarray(found)

        return call

    hand_off_above(1, "svd")
    if standin:  # Which has no cuSOLVER or cuBLAS.
        for name in "svd", "qr", "solve":
            monkeypatch.setattr(cupy.linalg, name, on_host(getattr(np.linalg, name)))
        monkeypatch.setattr(cupy.ndarray, "__matmul__", on_host(np.matmul))


def test_the_hand_off(cupy, handed_off):
    a, values = cupy.asarray([A, A + np.diag([0, np.nan])]), np.linalg.svdvals(A)
    u, s, vh = (x.get() for x in cholsolve.svd(cupy.tril(a), hermitian=True, check=False))
    assert_allclose((u[0] * s[0]) @ vh[0], A, atol=1e-14)
    assert np.isnan(u[1]).all()
    assert cholsolve.matrix_rank(a, cupy.asarray([5.0, 0]), check=False).tolist() == [1, -1]
    assert_allclose(cholsolve.pinv(a[0]).get(), np.linalg.inv(A), atol=1e-15)
    expected = np.linalg.solve(A, B), [0], 2, values
    for ours, theirs in zip(cholsolve.lstsq(a[0], cupy.asarray(B)), expected, strict=True):
        assert_allclose(ours.get(), theirs, atol=1e-14)


def test_the_hand_off_in_single_precision(cupy, handed_off):
    expected = np.linalg.pinv(WIDE.astype(float))
    a, b = cupy.asarray(WIDE), cupy.asarray(np.eye(2, dtype="float32"))
    for x in cholsolve.pinv(a), cholsolve.lstsq(a, b).x:
        assert_allclose(x.get(), expected, rtol=1e-5)


def test_a_wide_dask_matrix_in_single_precision(cupy):
    da = pytest.importorskip("dask.array", reason="Dask is not installed")
    from cholsolve import dask as lazy

    x = lazy.pinv(da.from_array(cupy.asarray(WIDE), 2, asarray=False))
    assert_allclose(x.compute(scheduler="sync").get(), np.linalg.pinv(WIDE.astype(float)), 1e-5)


def test_a_tall_dask_matrix(cupy):
    da = pytest.importorskip("dask.array", reason="Dask is not installed")
    from cholsolve import dask as lazy

    plain, b = np.vander(np.linspace(0, 1, 24), 2), np.linspace(0, 1, 24) ** 2
    a, rhs = (da.from_array(cupy.asarray(x), 6, asarray=False) for x in (plain, b))
    found = da.compute(lazy.pinv(a), *lazy.lstsq(a, rhs), scheduler="sync")
    expected = np.linalg.pinv(plain), *np.linalg.lstsq(plain, b)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours.get(), theirs, atol=1e-14)
