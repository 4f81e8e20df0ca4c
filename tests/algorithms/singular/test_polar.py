"""`polar` against SciPy's, and its gradient against differences."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import cholsolve
from cholsolve.grad import vjp
from cholsolve.measure import gates
from cholsolve.measure.inputs import normal
from tests.support.devices import get, put
from tests.support.singular import hard_matrices, planted, shapes


@shapes(quick=[(3, 3), (4, 2)], single=[(5, 8)], slow=[(5, 8)])
@pytest.mark.parametrize("side", ["right", "left"])
def test_hard_matrices(device, dtype, m, n, side):
    matrices = hard_matrices(m, n, dtype)
    u, p = map(get, cholsolve.polar(put(device, np.stack([*matrices.values()])), side))
    for at, (name, a) in enumerate(matrices.items()):
        assert gates.polar(a, u[at], p[at], side) <= 1, name


def test_a_singular_value_may_overflow_where_p_does_not():
    a = np.full((3, 3), 3e38, "float32")
    assert_allclose(cholsolve.polar(a).p, a, rtol=1e-6)


def test_an_empty_matrix_has_zeros_for_p():
    assert np.array_equal(cholsolve.polar(np.ones((0, 3))).p, np.zeros((3, 3)))


def test_the_gate_refuses_a_p_that_is_indefinite_or_not_hermitian():
    a, one = np.diag([2.0, -1]), np.eye(2)
    assert gates.polar(a, np.sign(a), abs(a)) <= 1
    assert gates.polar(a, one, a) > 1
    assert gates.polar(a, np.sign(a), abs(a) + np.eye(2, 2, 1) * 1e-20) > 1


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (3, 4)])
@pytest.mark.parametrize("side", ["right", "left"])
def test_the_gradient_at_repeated_singular_values(dtype, shape, side):
    step = 1e-6 * normal(np, shape, dtype, 7)
    for a in planted(*shape, [2, 2, 1], dtype), np.eye(*shape, dtype=dtype):
        results, pullback = vjp(cholsolve.polar, a, side=side)
        weights = tuple(normal(np, x.shape, dtype, seed) for seed, x in enumerate(results))
        after, before = (scipy.linalg.polar(a + sign * step, side) for sign in (1, -1))
        change = sum(np.vdot(g, x - y) for g, x, y in zip(weights, after, before, strict=True))
        assert np.vdot(pullback(weights)[0], step).real == pytest.approx(change.real / 2, rel=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gradient_is_nan_only_where_u_is_not_unique(dtype):
    graded, g = np.diag([1, 1e-9, 1e-10]), normal(np, (3, 3), dtype)
    a = np.stack([graded, np.diag([2, 1, 0]), np.outer([1, 2, 3], [3, 1, 2]), 0 * g]).astype(dtype)
    _, pullback = vjp(cholsolve.polar, a)
    (ga,), sums = pullback((np.stack([g] * 4), None)), graded.sum(0) + graded.sum(0)[:, None]
    assert_allclose(ga[0], (g - g.T) / sums, rtol=1e-5)
    assert np.isnan(ga).all(axis=(1, 2)).tolist() == [False, False, True, True]
    assert np.isfinite(pullback((None, np.stack([g] * 4)))[0]).all()
