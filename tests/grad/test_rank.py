"""The gradients of `pinv` and `lstsq` in single precision, with columns in different units."""

import numpy as np
import pytest

import cholsolve
from cholsolve.grad import vjp
from cholsolve.measure.errors import wide
from cholsolve.measure.inputs import adjoint, normal
from tests.support.designs import DESIGNS, in_units, least_norm
from tests.support.singular import of_rank

MATRICES = {
    **{name: DESIGNS[name] for name in DESIGNS if "tax" not in name and "column of" not in name},
    "square": (in_units(of_rank(3, 3, 3, "complex64"), 0), 3),
    "wide": (in_units(of_rank(3, 6, 3, "complex64"), 0), 3),
}


def gradient(function, a, b, g, **options):
    """That of Re <g, x> in A, where x solves for B."""
    if function is cholsolve.pinv:
        return vjp(function, a, **options)[1](g @ adjoint(b))[0]
    return vjp(function, a, b, **options)[1]((g, None, None, None))[0]


def exact(a, x, b, g):
    """The same in double precision, given the pseudo-inverse X."""
    z, y = x @ b, adjoint(x) @ g
    free = g - x @ (a @ g)
    return -y @ adjoint(z) + (b - a @ z) @ adjoint(x @ y) + adjoint(x) @ z @ adjoint(free)


def sides(a):
    return (normal(np, (n, 2), a.dtype.name, 5 + at) for at, n in enumerate(a.shape))


def errors_by_column(found, true):
    return np.linalg.norm(found - true, axis=0) / np.linalg.norm(true, axis=0)


@pytest.mark.parametrize("function", [cholsolve.pinv, cholsolve.lstsq])
@pytest.mark.parametrize("name", MATRICES)
def test_the_gradient_is_that_of_the_rank_that_was_used(function, name):
    a, rank = MATRICES[name]
    b, g = sides(a)
    true = exact(wide(a), least_norm(a, rank), b, g)
    found = gradient(function, a, b, g)
    assert np.linalg.norm(found - true) < 1e-2 * np.linalg.norm(true)
    if rank == a.shape[1]:
        assert errors_by_column(found, true).max() < 1e-3


@pytest.mark.parametrize("function", [cholsolve.pinv, cholsolve.lstsq])
@pytest.mark.parametrize("svd_route", ["jacobi", "gram"], indirect=True)
def test_where_the_residual_comes_first_the_gradient_follows(function, svd_route):
    a, rank = DESIGNS["a price and its tax"]
    b, g = sides(a)
    d = np.exp2(np.ceil(np.log2(np.linalg.norm(wide(a), axis=0))))
    true = exact(a / d, least_norm(a / d, rank), b, g / d[:, None]) / d
    assert errors_by_column(gradient(function, a, b, g), true).max() < 1e-3


def test_by_qr():
    a, rank = DESIGNS["years and their squares"]
    b, g = sides(a)
    found = gradient(cholsolve.lstsq, a, b, g, method="qr")
    assert errors_by_column(found, exact(wide(a), least_norm(a, rank), b, g)).max() < 1e-3
