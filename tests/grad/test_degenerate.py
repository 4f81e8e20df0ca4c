"""Gradients at singular matrices and repeated eigenvalues: right where they exist, else NaN."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cholsolve
from cholsolve.grad import vjp
from cholsolve.measure.inputs import adjoint, normal

SOLVERS = ["eigh", "eig"]


def det_gradient(a):
    result, pullback = vjp(cholsolve.det, a)
    return pullback(np.ones_like(result))[0]


def minors(a):
    """The cofactors, by their definition."""
    signed = [
        (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))
        for i, j in np.ndindex(a.shape)
    ]
    return np.reshape(signed, a.shape)


def rotated(eigenvalues, dtype="complex128"):
    q = np.linalg.qr(normal(np, (len(eigenvalues),) * 2, dtype))[0]
    return q * eigenvalues @ adjoint(q)


def test_det_of_a_singular_matrix():
    assert_allclose(det_gradient([[1, 3], [3, 9]]), [[9, -3], [-3, 1]])
    assert_array_equal(det_gradient([[0]]), [[1]])


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("n", [2, 5, 7])
def test_det_at_every_rank(n, dtype):
    left, right = (normal(np, (n, n), dtype, seed) for seed in (0, 1))
    stack = [left[:, :rank] @ right[:rank] for rank in range(n + 1)]
    stack += [np.eye(n, k=1), np.eye(n, k=-1), np.triu(left, 1), left * (np.arange(n) > 0)]
    expected = np.array([minors(a) for a in stack]).conj()
    assert_allclose(det_gradient(np.stack(stack)), expected, atol=1e-12 * abs(expected).max())


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 0, 0, 1, -1, 2]), min_size=25, max_size=25))
def test_det_with_zero_pivots_anywhere(entries):
    a = np.reshape(entries, (5, 5))
    assert_allclose(det_gradient(a), minors(a), atol=1e-12)


def test_det_where_some_of_the_pivots_overflow():
    scales = np.array([1e200, 1e200, 1e-200, 1e-200, 1e-100])
    assert_allclose(det_gradient(np.diag(scales)), np.diag(1e-100 / scales), atol=1e-280)


def test_det_with_a_nan():
    gradient = det_gradient([[[1, np.nan], [3, 4]], [[1, 2], [3, 4]]])
    assert np.isnan(gradient[0]).any()
    assert_allclose(gradient[1], [[4, -3], [-2, 1]])


def test_slogdet_of_a_singular_matrix():
    _, pullback = vjp(cholsolve.slogdet, [[[2, 4], [1, 2]], [[2, 0], [0, 4]]])
    (gradient,) = pullback((None, np.ones(2)))
    assert np.isnan(gradient[0]).all()
    assert_allclose(gradient[1], [[0.5, 0], [0, 0.25]])


def test_qr_with_a_dependent_column():
    a = normal(np, (2, 4, 3), "float64") * [1, 1e-30, 1]  # A small column is independent.
    a[0, :, 2] = a[0, :, 0] / 3
    (q, _), pullback = vjp(cholsolve.qr, a)
    (gradient,) = pullback((np.ones_like(q), None))
    assert np.isnan(gradient[0]).all()
    assert np.isfinite(gradient[1]).all()


@pytest.mark.parametrize("a", [np.diag([1.0, 1, 4]), rotated([1, 1, 4]), np.zeros((3, 3))])
@pytest.mark.parametrize("function", ["eigvalsh", "eigvals", *SOLVERS])
def test_the_sum_of_squares_of_repeated_eigenvalues(function, a):
    result, pullback = vjp(getattr(cholsolve, function), a)
    if function in SOLVERS:
        cotangents = [(2 * result[0], None)]
        if a.any():  # At a multiple of I, zeros for V could also come from a matrix function.
            cotangents.append((2 * result[0], 0 * result[1]))
    else:
        cotangents = [2 * result]
    for cotangent in cotangents:
        assert_allclose(pullback(cotangent)[0], 2 * a, atol=1e-13)


def test_the_largest_of_repeated_eigenvalues_has_a_subgradient():
    _, pullback = vjp(cholsolve.eigvalsh, np.diag([4.0, 1, 4]))
    (gradient,) = pullback([0, 0, 1])
    assert_allclose(np.linalg.eigvalsh(gradient), [0, 0, 1], atol=1e-15)
    assert_array_equal(gradient[1], 0)


def through_one_vector(function, a, eigenvalue):
    """The gradient of |v[0] + 2 v[1] + ...|^2, for the vector of the nearest eigenvalue."""
    (w, v), pullback = vjp(getattr(cholsolve, function), a)
    chosen = np.arange(len(a)) == np.argmin(abs(w - eigenvalue))
    weights = np.arange(1, len(a) + 1)[:, None] * chosen
    total = (weights * v).sum()
    return abs(total) ** 2, pullback((None, 2 * weights * total))[0]


@pytest.mark.parametrize("function", SOLVERS)
def test_only_the_vectors_of_a_repeated_eigenvalue_have_no_gradient(function):
    a, direction = rotated([1, 1, 4]), 1e-6 * rotated([1, 2, 3]).conj()
    assert np.isnan(through_one_vector(function, a, 1)[1]).all()
    ahead, behind = (through_one_vector(function, a + d, 4)[0] for d in (direction, -direction))
    slope = np.vdot(through_one_vector(function, a, 4)[1], direction).real
    assert_allclose(slope, (ahead - behind) / 2, rtol=1e-6)


@pytest.mark.parametrize("scale", [2.0**-500, 1, 2.0**600])
@pytest.mark.parametrize(("gap", "repeated"), [(4, True), (256, False)])
@pytest.mark.parametrize("function", SOLVERS)
def test_eigenvalues_within_a_few_eps_are_repeated(function, gap, repeated, scale):
    a = scale * np.diag([1, 1 + gap * np.finfo(float).eps, 4])
    assert np.isnan(through_one_vector(function, a, scale)[1]).any() == repeated


@pytest.mark.parametrize(
    ("diagonal", "g"), [([1, 1, 4], np.ones((3, 3))), ([1, 1, 1], rotated([1, 2, 3]).real)]
)
def test_a_matrix_logarithm_that_hides_its_repeated_vectors(diagonal, g):
    (w, v), pullback = vjp(cholsolve.eigh, np.diag(diagonal))
    assert np.isnan(pullback((np.diag(v.T @ g @ v) / w, 2 * g @ v * np.log(w)))[0]).all()


@pytest.mark.parametrize("function", SOLVERS)
def test_a_loss_that_depends_on_a_phase(function):
    (_, v), pullback = vjp(getattr(cholsolve, function), np.stack([rotated([1, 2, 4])] * 3))
    blind = 2 * np.arange(3)[:, None] * v
    cotangent = np.stack([blind[0], 1e-20 * (blind[1] + 1e-5j * v[1]), np.ones((3, 3))])
    (gradient,) = pullback((None, cotangent))
    assert np.isfinite(gradient[0]).all()
    assert np.isnan(gradient[1:]).all()


@pytest.mark.parametrize("coupling", [1, 1e-4])
def test_a_defective_matrix_has_no_gradient(coupling):
    w, pullback = vjp(cholsolve.eigvals, scipy.linalg.block_diag([[1, coupling], [0, 1]], 4))
    assert np.isnan(pullback(2 * w)[0]).all()


def test_a_real_matrix_with_a_complex_spectrum():
    a = np.array([[1.0, -2], [2, 1]])
    w, pullback = vjp(cholsolve.eigvals, a)
    # The real part of the sum of squares is the trace of A A.
    assert_allclose(pullback(2 * w.conj())[0], 2 * a.T, atol=1e-14, strict=True)


@pytest.mark.parametrize("n", [2, 3, 4, 9])
def test_a_defective_eigenvalue_that_rounding_has_split(dtype, n):
    q = np.linalg.qr(normal(np, (100, n, n), dtype))[0]
    jordan = np.diag(np.r_[1, 1:n]) + np.diag(np.arange(n - 1) == 0, 1)
    w, pullback = vjp(cholsolve.eigvals, (q @ jordan @ q.conj().mT).astype(dtype))
    assert np.isnan(pullback(normal(np, w.shape, w.dtype.name))[0]).mean() >= 0.97


def test_a_critically_damped_oscillator():
    _, pullback = vjp(cholsolve.eigvals, [[0, 1], [-0.01, -0.2]])
    assert np.isnan(pullback(np.array([1.0, 0]))[0]).all()


def test_bad_scaling_is_not_taken_for_a_defect():
    w, pullback = vjp(cholsolve.eigvals, np.array([[1, 1e6], [5e-7, 2]], "float32"))
    scaled = pullback(np.ones_like(w))[0] * [[1, 1e6], [1e-6, 1]]
    np.testing.assert_allclose(scaled, np.eye(2), atol=1e-5)


@pytest.mark.parametrize("function", [cholsolve.eigh, cholsolve.eig])
def test_the_cotangents_of_a_logarithm_at_the_identity(function):
    """They are zero for |log A - T|^2 with T = [[0, 1], [1, 0]], whose gradient is not."""
    (w, v), pullback = vjp(function, np.eye(2))
    assert np.isnan(pullback((0 * w, 0 * v))[0]).all()
    assert not pullback((0 * w, None))[0].any()
