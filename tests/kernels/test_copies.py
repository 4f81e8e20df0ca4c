"""Whole tiles, dense batches and any other layout move by different code, to the same effect."""

import numpy as np
import pytest

import cholsolve
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint, normal
from cholsolve.tuning.cholesky import PosvWarp, PotrfWarp
from tests.support import families
from tests.support.devices import LAYOUTS, get, put
from tests.support.paths import forcing


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("n", [4, 8, 13, 16, 24, 32, 52, 63, 64])
def test_every_layout_gives_the_same_factor(device, dtype, n, upper):
    # Full warps and a part of one, along batch axes that some layouts keep apart.
    a = families.easy((2, 1 + 80 // n), n, dtype)
    stored, factors = families.only_triangle(a, upper), []
    for layout, out_layout in [*zip(LAYOUTS, LAYOUTS, strict=True), ("C", "F"), ("F", "C")]:
        out = put(device, np.full_like(a, np.nan), out_layout)
        cholsolve.cholesky(put(device, stored, layout), upper=upper, out=out)
        factors.append(adjoint(get(out)) if upper else get(out))
    assert all(np.array_equal(factor, np.tril(factors[0])) for factor in factors)
    assert gates.cholesky(a, factors[0]) <= 1


@pytest.mark.parametrize("n", [11, 16])
def test_one_row_in_a_lane_does_what_two_do(device, n):
    a = families.easy((7,), n, "float32")
    stored = put(device, a)
    factor = get(cholsolve.cholesky(stored))
    with forcing(device, "float32", PotrfWarp(16, 4), PosvWarp(16, 16, 2)):
        assert np.array_equal(get(cholsolve.cholesky(stored)), factor)
        for columns in 1, 4:
            b = normal(np, (7, n, columns), "float32")
            x = cholsolve.solve(stored, put(device, b), assume_a="pos")
            assert gates.positive_solve(a, b, get(x)) <= 1


@pytest.mark.parametrize("n", [16, 32])
def test_a_bad_pivot_in_any_row_of_a_full_warp(device, dtype, n):
    a = np.repeat(families.easy((1,), n, dtype), 2 * n, axis=0)
    a[range(0, 2 * n, 2), range(n), range(n)] = -1
    factor, info = map(get, cholsolve.cholesky_ex(put(device, a)))
    assert info.tolist() == [pivot for row in range(n) for pivot in (row + 1, 0)]
    assert not np.triu(factor, 1).any()
    for spoiled, pivot in zip(factor, info, strict=True):
        rows = pivot - 1 if pivot else n
        assert np.array_equal(spoiled[:rows], factor[1, :rows])
