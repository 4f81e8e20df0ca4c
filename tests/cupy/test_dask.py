"""Dask arrays whose chunks are CuPy's."""

import dask
import dask.array as da
import numpy as np
from numpy.testing import assert_allclose

import cholsolve.dask as lazy
from cholsolve.measure import gates
from cholsolve.measure.inputs import normal
from tests.support import families


def test_cupy_chunks_stay_on_the_gpu(cupy):
    a, b = families.make(families.shifted, 300, "complex64"), normal(np, (300, 2), "complex64")
    chunked, sides = (da.from_array(cupy.asarray(x), 50) for x in (a, b))
    factor = lazy.cholesky(chunked)
    results = dask.compute(
        factor,
        lazy.solve(chunked, sides, assume_a="pos", upper=True),
        lazy.solve_triangular(factor, sides, upper=False),
        lazy.cho_logdet(factor),
        lazy.cholesky(chunked[None]),
    )
    factor, x, y, logdet, batch = (result.get() for result in results)
    assert max(gates.cholesky(a, factor), gates.cholesky(a, batch[0])) <= 1
    assert gates.positive_solve(a, b, x) <= 1
    assert gates.triangular_solve(factor, b, y, lower=True) <= 1
    assert_allclose(logdet, np.linalg.slogdet(a).logabsdet, rtol=1e-6)
