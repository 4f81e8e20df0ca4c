"""The SVD family's Dask graphs, on CuPy arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

WIDE = np.float32([[4e6, 1, 2, 3], [4e6, 2, 4, 7]])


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
