"""The gradients of the matrix functions, at and near repeated eigenvalues."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cholsolve
from cholsolve.grad import vjp
from cholsolve.measure.inputs import adjoint, normal

FUNCTIONS = {
    ("sqrtmh", None): Decimal.sqrt,
    ("logmh", None): Decimal.ln,
    ("expmh", None): Decimal.exp,
    **{("powmh", p): lambda w, p=p: w ** Decimal(p) for p in (-0.25, 1e-6, 3, -2)},
}


def divided_differences(key, w):
    """In 80 digits, where nothing cancels too much."""
    with localcontext(prec=80):
        f, left = FUNCTIONS[key], [Decimal(float(x)) for x in w]
        right = [x + abs(x) / 10**40 + Decimal("1e-50") for x in left]
        return np.array([[float((f(x) - f(y)) / (x - y)) for y in right] for x in left])


def gradient(key, a, g):
    name, p = key
    options = {} if p is None else {"p": p}
    return vjp(getattr(cholsolve, name), a, check=False, **options)[1](g)[0]


def assert_right(key, w, q, dtype):
    g = normal(np, q.shape, dtype, 1)
    inner = divided_differences(key, w) * (adjoint(q) @ (g + adjoint(g)) @ q) / 2
    exact, found = q @ inner @ adjoint(q), gradient(key, (q * w @ adjoint(q)).astype(dtype), g)
    assert found.dtype == dtype
    assert_allclose(found, exact, rtol=0, atol=40 * np.finfo(dtype).eps * abs(exact).max())


@pytest.mark.parametrize("key", FUNCTIONS, ids=str)
def test_small_gaps(key, dtype):
    rotation = np.linalg.qr(normal(np, (5, 5), np.result_type(dtype, float).name))[0]
    for gap in 0, float(np.finfo(dtype).eps), 1e-12, 1e-8, 1e-4:
        for q in np.eye(5), rotation:
            assert_right(key, np.array([1, 1 + gap, 1 + 2 * gap, 2, 2 + gap]), q, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("key", "w"),
    [
        (("logmh", None), [1, 1, 1]),
        (("logmh", None), [1e-3, 2, 1e4]),
        (("logmh", None), [1e30, 3e30, 3e30]),
        (("expmh", None), [-200, 0, 1e-9]),
        (("powmh", 1e-6), [1e-2, 1, 1e3]),
        (("powmh", 3), [-2, -2, 0, 0, 2]),
        (("powmh", -2), [-3, -1, 1]),
    ],
    ids=str,
)
def test_wide_gaps_and_both_signs(key, w, dtype):
    assert_right(key, np.array(w, dtype), np.eye(len(w)), dtype)


def test_a_singular_matrix_has_a_gradient_only_where_the_slope_is_finite():
    x, g = normal(np, (30, 4, 2), "float64"), normal(np, (30, 4, 4), "float64", 1)
    a, symmetric = x @ x.mT, (g + g.mT) / 2
    for key in ("sqrtmh", None), ("logmh", None), ("powmh", 0.25), ("powmh", -1):
        assert np.isnan(gradient(key, a, g)).all()
    assert_allclose(gradient(("powmh", 2), a, g), a @ symmetric + symmetric @ a, atol=1e-13)
    assert_allclose(gradient(("powmh", 1), a, g), symmetric, atol=1e-14)
    assert not gradient(("powmh", 0), a, g).any()
    assert np.isfinite(gradient(("powmh", 1.5), a, g)).all()


def test_a_failed_matrix_alone_has_a_gradient_of_nan():
    for key in ("sqrtmh", None), ("powmh", 1.5), ("logmh", None):
        found = gradient(key, np.array([np.diag([1.0, 2]), np.diag([-1.0, 2])]), np.ones((2, 2, 2)))
        assert np.isnan(found).sum(axis=(1, 2)).tolist() == [0, 4]


def test_a_second_derivative_is_right_or_nan():
    torch = pytest.importorskip("torch")
    from cholsolve.torch import powmh

    def second(f, w):
        weights = torch.tensor([[1.0, 2], [2, 5]])
        loss = lambda a: (f((a + a.mT) / 2) * weights).sum()  # noqa: E731
        return torch.autograd.functional.hessian(loss, torch.diag(torch.tensor(w)))

    assert_allclose(
        *(second(f, [0.0, 3]) for f in (lambda a: powmh(a, 2), lambda a: a @ a)), 0, 1e-5
    )
    assert second(lambda a: powmh(a, 2), [3.0, 3]).isnan().any()
