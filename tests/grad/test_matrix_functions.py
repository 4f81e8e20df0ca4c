"""The gradients of the matrix functions, at and near repeated eigenvalues."""

import itertools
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


def second_differences(key, w):
    """f[w[i], w[j], w[k]], at nodes that are moved apart by far less than any rounding error."""
    with localcontext(prec=120):
        nodes = [[Decimal(float(x)) + k * Decimal("1e-40") for x in w] for k in (1, 2, 3)]
        xs, ys, zs = ([(x, FUNCTIONS[key](x)) for x in some] for some in nodes)
        table = [
            ((fx - fy) / (x - y) - (fy - fz) / (y - z)) / (x - z)
            for (x, fx), (y, fy), (z, fz) in itertools.product(xs, ys, zs)
        ]
    return np.array(table, float).reshape(len(w), len(w), len(w))


def on_tensors(key):
    from tests.support.tensors import tensor, torch  # Skips the test if there is no PyTorch.

    name, p = key
    function = getattr(cholsolve.torch, name)
    return torch, tensor, function if p is None else lambda a: function(a, p)


def assert_second_derivatives(key, spectra, q, dtype):
    """Those of Re tr(G^H f(A)) along H, for A = Q diag(w) Q^H with each spectrum w."""
    (torch, tensor, function), spectra = on_tensors(key), np.array(spectra)
    g, h = (normal(np, q.shape, dtype, seed) for seed in (1, 2))
    x, y = (adjoint(q) @ (z + adjoint(z)) @ q / 2 for z in (g, h))
    inner = [np.einsum("ikj,ik,kj->ij", second_differences(key, w), x, y) for w in spectra]
    exact = q @ (inner + adjoint(np.array(inner))) @ adjoint(q)

    a = tensor((q * spectra[:, None] @ adjoint(q)).astype(dtype), requires_grad=True)
    g, h = (tensor(z).expand_as(a) for z in (g, h))
    (first,) = torch.autograd.grad(function(a), a, g, create_graph=True)
    found = torch.autograd.grad(first, a, h)[0].numpy(force=True)
    errors = abs(found - exact).max(axis=(1, 2)) / abs(exact).max(axis=(1, 2))
    assert errors.max() < 10 * np.finfo(dtype).eps ** (2 / 3)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("key", FUNCTIONS, ids=str)
def test_second_derivatives_at_every_gap(key, dtype):
    gaps = [0, *np.geomspace(np.finfo(dtype).eps, 1, 22)]
    rotation = np.linalg.qr(normal(np, (4, 4), np.result_type(dtype, float).name))[0]
    for q in np.eye(4), rotation:
        assert_second_derivatives(key, [[1, 1 + gap, 1 + 2 * gap, 3] for gap in gaps], q, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("key", "w"),
    [
        (("logmh", None), [1e-6, 1e-6, 1e4]),
        (("expmh", None), [-100, -50, 0]),
        (("expmh", None), [0, 0, 0]),
        (("powmh", 3), [-2, 0, 2]),
        (("powmh", 3), [0, 1e-20, 1]),
        (("powmh", 3), [1e-5, 3e-5, 1]),
        (("powmh", -2), [-1, -1, 1]),
    ],
    ids=str,
)
def test_second_derivatives_at_wide_gaps_and_both_signs(key, w, dtype):
    assert_second_derivatives(key, [w], np.eye(3), dtype)


def test_the_second_derivative_of_an_exponential_at_zero():
    torch, tensor, expmh = on_tensors(("expmh", None))
    t, functional = tensor(np.float64(0)), torch.autograd.functional

    def total(t):
        return expmh(t * t.new_ones((2, 2))).sum()

    found = functional.hessian(total, t), functional.hvp(total, t, t + 1)[1]
    assert_allclose([*map(float, (*found, torch.func.grad(torch.func.grad(total))(t)))], 8)


def test_a_second_derivative_exists_only_where_the_curvature_is_finite():
    def second(p):
        torch, tensor, power = on_tensors(("powmh", p))
        a = tensor(np.diag([0.0, 3]))
        return torch.autograd.functional.hessian(lambda a: power(a).sum(), a).numpy(force=True)

    assert np.isnan(second(1.5)).all()
    assert np.isfinite(second(2.5)).all()
    assert_allclose(second(2)[0, 0], [[2, 1], [1, 0]])
    assert not second(1).any()


def test_a_third_derivative_is_right_or_nan():
    torch, tensor, expmh = on_tensors(("expmh", None))

    def third(function, w):
        def total(t):
            return function(tensor(np.diag(w)) + t * t.new_ones((2, 2))).sum()

        grad = torch.func.grad
        return float(grad(grad(grad(total)))(tensor(np.float64(0))))

    assert_allclose(third(expmh, [0.0, 1]), third(torch.linalg.matrix_exp, [0.0, 1]))
    assert np.isnan(third(expmh, [1.0, 1]))
