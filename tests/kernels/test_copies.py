"""Whole tiles, dense batches and any other layout move by different code, to the same effect."""

from functools import partial

import numpy as np
import pytest

import cholsolve
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint, normal
from cholsolve.tuning.cholesky import PosvWarp, PotrfWarp
from tests.support import families
from tests.support.devices import LAYOUTS, alias, get, put
from tests.support.paths import forcing


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("n", [3, 4, 7, 8, 11, 13, 16, 23, 24, 31, 32, 47, 52, 63, 64])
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


@pytest.mark.parametrize("n", [1, 2, 5, 9, 18, 33])
def test_a_dense_batch_may_start_anywhere_in_a_sector(device, dtype, n):
    """In place, between entries that must stay as they are."""
    a = families.easy((1 + 130 // n,), n, dtype)
    expected = get(cholsolve.cholesky(put(device, a, "strided")))
    for skip in range(1, 8, 2):
        memory = put(device, np.pad(a.ravel(), (skip, 8), constant_values=7))
        stored = alias(memory, a.shape, a.dtype, skip * a.itemsize, a.copy().strides)
        cholsolve.cholesky(stored, out=stored)
        assert np.array_equal(get(memory), np.pad(expected.ravel(), (skip, 8), constant_values=7))


@pytest.mark.parametrize("n", [3, 7, 9, 12, 17, 23, 31, 33, 47, 65])
def test_every_layout_gives_the_same_solutions(device, dtype, n):
    a = families.easy((1 + 70 // n,), n, dtype)
    lower, factor = families.only_triangle(a, False), np.linalg.cholesky(a)
    solves = [(partial(cholsolve.solve, assume_a="pos"), lower)]
    if n <= 32:  # Past that, the layout chooses the order of a triangular solve's sums.
        solves.append((cholsolve.cho_solve, factor))
    for columns in 1, 9:
        b = normal(np, (*a.shape[:-1], columns), dtype)
        for solve, matrix in solves:
            first, *others = (
                get(solve(put(device, matrix, layout), put(device, b)))
                for layout in ("C", "F", "padded", "offset", "reversed")
            )
            assert gates.positive_solve(a, b, first) <= 1
            assert all(np.array_equal(first, other) for other in others)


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


@pytest.mark.parametrize("n", [7, 11, 16, 21, 32, 37])
def test_a_bad_pivot_in_any_row_of_a_full_warp(device, dtype, n):
    a = np.repeat(families.easy((1,), n, dtype), 2 * n, axis=0)
    a[range(0, 2 * n, 2), range(n), range(n)] = -1
    factor, info = map(get, cholsolve.cholesky_ex(put(device, a)))
    assert info.tolist() == [pivot for row in range(n) for pivot in (row + 1, 0)]
    assert not np.triu(factor, 1).any()
    for spoiled, pivot in zip(factor, info, strict=True):
        rows = pivot - 1 if pivot else n
        assert np.array_equal(spoiled[:rows], factor[1, :rows])
