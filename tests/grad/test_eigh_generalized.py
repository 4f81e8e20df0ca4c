"""The gradients of A v = w B v, against differences of SciPy's solution."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import cholsolve
from cholsolve.grad import vjp
from cholsolve.measure.inputs import adjoint, normal, positive_definite
from tests.support import families


def hermitian(shape, dtype, seed):
    x = normal(np, shape, dtype, seed)
    return x + adjoint(x)


def assert_slopes(loss, pencil, gradients, step=1e-6):
    for place, (x, gradient) in enumerate(zip(pencil, gradients, strict=True)):
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
        assert_array_equal(gradient, adjoint(gradient))
        direction = hermitian(x.shape, x.dtype.name, 20)
        ahead, behind = (
            loss(*pencil[:place], x + t * direction, *pencil[place + 1 :]) for t in (step, -step)
        )
        assert_allclose(np.vdot(gradient, direction).real, (ahead - behind) / 2 / step, rtol=1e-6)


@pytest.mark.parametrize("uplo", "LU")
@pytest.mark.parametrize(
    "dtypes", [("float64",) * 2, ("complex128",) * 2, ("complex128", "float64")]
)
def test_both_gradients_with_a_shared_b(dtypes, uplo):
    a, b = hermitian((2, 3, 3), dtypes[0], 0), positive_definite(np, 1, 3, dtypes[1])[0]
    gw, form, weights = (
        normal(np, (2, 3), "float64", 1),
        hermitian((3, 3), dtypes[0], 2),
        [1, -2, 3],
    )

    def loss(a, b, with_vectors=True):
        w, v = map(np.stack, zip(*(scipy.linalg.eigh(x, b) for x in a), strict=True))
        return (gw * w).sum() + with_vectors * np.vdot(v, form @ v * weights).real

    stored = [families.only_triangle(x, uplo == "U") for x in (a, b)]
    (_, v), pullback = vjp(cholsolve.eigh, *stored, UPLO=uplo)
    assert_slopes(loss, (a, b), pullback((gw, 2 * form @ v * weights)))
    _, pullback = vjp(cholsolve.eigvalsh, *stored, UPLO=uplo)
    assert_slopes(lambda a, b: loss(a, b, False), (a, b), pullback(gw))


def with_spectrum(values):
    b = positive_definite(np, 1, len(values), "float64")[0]
    basis = np.linalg.cholesky(b) @ np.linalg.qr(normal(np, b.shape, "float64", 3))[0]
    a = basis * values @ basis.T
    return (a + a.T) / 2, b


@pytest.mark.parametrize("gap", [0, 2e-16, 1e-12, 1e-8])
def test_a_loss_that_is_blind_to_close_eigenvalues(gap):
    pencil, form = with_spectrum([1, 1 + gap, 3]), hermitian((3, 3), "float64", 2)

    def of_the_other_pair(a, b):
        w, v = scipy.linalg.eigh(a, b)
        return w[2] + v[:, 2] @ form @ v[:, 2]

    (_, v), pullback = vjp(cholsolve.eigh, *pencil)
    last = np.array([0.0, 0, 1])
    assert_slopes(of_the_other_pair, pencil, pullback((last, 2 * form @ v * last)))
    assert_slopes(
        lambda *x: scipy.linalg.eigvalsh(*x)[:2].sum(), pencil, pullback((1 - last, None))
    )


@pytest.mark.parametrize("repeated", [0, 1])
def test_one_vector_of_a_repeated_eigenvalue_has_no_gradient(repeated):
    _, pullback = vjp(cholsolve.eigh, *with_spectrum([repeated, repeated, 3]))
    assert np.isnan(pullback((None, np.outer([1, 2, 3], [1.0, 0, 0])))).all()


def test_a_failed_b_spoils_only_its_own_gradients():
    a, b = np.tile(np.diag([1.0, 2]), (2, 1, 1)), np.stack([np.eye(2), -np.eye(2)])
    ga, gb = vjp(cholsolve.eigvalsh, a, b, check=False)[1](np.ones((2, 2)))
    assert_allclose([ga[0], gb[0]], [np.eye(2), -a[0]])
    assert np.isnan([ga[1], gb[1]]).all()
