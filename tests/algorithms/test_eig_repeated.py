"""eig where eigenvalues repeat: a basis where there is one, and no other harm from keeping it."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import cholsolve
from cholsolve.grad import vjp
from cholsolve.measure.inputs import adjoint, normal
from tests.algorithms.test_eig import check
from tests.support import spectra

# By default a thread takes orders up to 4 or 8, a warp up to 32, and a block the rest.
ORDERS = [4, 7, 10, 13, 33]


def condition(v):
    return np.linalg.cond(v.astype("complex128"))


def check_basis(device, a, at_most=np.inf):
    w, v = check(device, a)
    hermitian = (a == adjoint(a)).all(axis=(1, 2))
    assert not w[hermitian].imag.any()
    assert_allclose(condition(v[hermitian]), 1, rtol=0, atol=1e-4)

    # SciPy is given neither huge nor tiny matrices.
    scaled = a * 2 ** -np.log2(abs(a).max(axis=(1, 2), keepdims=True).clip(1e-300)).round()
    lapack = np.array([condition(scipy.linalg.eig(m)[1]) for m in scaled.astype(a.dtype)])
    ours = condition(v)
    assert np.flatnonzero(~((ours / 100 <= lapack) & (ours <= at_most))).tolist() == []


def check_gradient(a):
    """The real part of the sum of squares is that of the trace of A A."""
    w, pullback = vjp(cholsolve.eigvals, a)
    error = abs(pullback(2 * w.conj())[0] - 2 * adjoint(a)).max(axis=(1, 2))
    bound = 1000 * a.shape[-1] * np.finfo(a.dtype).eps * abs(a).max(axis=(1, 2))
    assert np.flatnonzero(~(error <= bound)).tolist() == []


@pytest.mark.parametrize("n", ORDERS)
def test_a_basis_is_kept(device, dtype, n):
    kinds = spectra.SEMISIMPLE if n < 30 else spectra.SEMISIMPLE[:6]
    check_basis(device, spectra.unsymmetric(n, dtype, kinds), at_most=1000)


@pytest.mark.parametrize("n", ORDERS)
def test_the_gradient_of_the_sum_of_squares(dtype, n):
    check_gradient(spectra.unsymmetric(n, dtype, spectra.SEMISIMPLE[: 10 if n < 30 else 3]))


@pytest.mark.parametrize("function", ["eig", "eigvals"])
def test_the_gradient_in_torch(dtype, function):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    ct = pytest.importorskip("cholsolve.torch")
    a = torch.tensor(spectra.unsymmetric(10, dtype, spectra.SEMISIMPLE[:6]), requires_grad=True)
    w = ct.eig(a).eigenvalues if function == "eig" else ct.eigvals(a)
    (gradient,) = torch.autograd.grad((w * w).real.sum(), a)
    torch.testing.assert_close(gradient, 2 * a.mH, rtol=0, atol=2000 * np.finfo(dtype).eps)


def test_the_laplacian_of_every_small_complete_graph(unchecked, dtype):
    for n in range(2, 25):
        check_basis(unchecked, spectra.unsymmetric(n, dtype, [spectra.complete_laplacian]))


@pytest.mark.parametrize("n", [3, 4, 6])
def test_rank_one_with_rows_and_columns_of_zeros(unchecked, dtype, n):
    u, v = np.random.default_rng(n).integers(-2, 3, (2, 60, n, 1))
    a = (u @ adjoint(v))[(u * v).sum(axis=(1, 2)) != 0]
    check_basis(unchecked, a.astype(dtype), at_most=1000)


def test_noise_that_reaches_an_isolated_eigenvalue_through_another(device, dtype):
    a = np.array([[[1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 1, 1], [0, 0, 0, 0]]], dtype)
    check_basis(device, a, at_most=10)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_mended_vectors_stay_apart(device, dtype):
    blocks = [
        [[2e8, -1e7, 1e8], [1e-8, -1e6, 1e-8], [-1e-7, 1e-8, 100]],
        [[0.01, 200, -1e-5], [1e5, 1e7, -1000], [2e-8, 0, -0.001]],
    ]
    check_basis(device, np.kron(blocks, np.eye(2)).astype(dtype), at_most=1000)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [3, 10])
def test_a_pair_whose_imaginary_part_would_underflow(unchecked, dtype, n):
    u, v = np.random.default_rng(n).integers(1, 4, (2, 40, n, 1))
    check(unchecked, (u @ adjoint(v)).astype(dtype) * np.finfo(dtype).tiny)


@pytest.mark.parametrize("n", [2, 10, 34])
def test_a_small_true_imaginary_part_stays(device, dtype, n):
    angle = np.finfo(dtype).eps / 1024
    w, v = check(device, np.kron(np.eye(n // 2), [[1, -angle], [angle, 1]]).astype(dtype))
    assert_allclose(np.sort(w.imag), np.repeat([-angle, angle], n // 2), rtol=1e-6)
    assert condition(v) < 2


@pytest.mark.parametrize("n", [4, 12])
def test_the_small_part_of_a_graded_matrix_is_not_taken_for_noise(device, dtype, n):
    eps = float(np.finfo(dtype).eps)
    sizes, dense = np.geomspace(1, eps**2, n), normal(np, (n, n), dtype) + 4 * n**0.5 * np.eye(n)
    graded = dense * np.outer(sizes, sizes) ** 0.5, np.triu(dense) * sizes[:, None]
    a = np.stack(graded).astype(dtype)
    w, v = (x.astype("complex128") for x in check(device, a))
    assert (abs(a @ v - v * w[:, None]) <= eps**0.4 * (abs(a) @ abs(v))).all()


@pytest.mark.parametrize("n", [4, 10, 33])
def test_a_jordan_block_beside_a_repeated_eigenvalue_has_no_gradient(unchecked, dtype, n):
    rest = spectra.equal_rows(n - 2, dtype, 0)
    blocks = [[0, 1], [0, 0]], [[0, 1e-12], [0, 0]], [[2, 1], [-1, 0]], [[1, 1], [-1, -1]]
    a = np.stack([scipy.linalg.block_diag(block, rest) for block in blocks]).astype(dtype)
    check(unchecked, a)
    w, pullback = vjp(cholsolve.eigvals, a)
    assert np.isnan(pullback(2 * w.conj())[0]).all()


@pytest.mark.slow
@pytest.mark.parametrize("n", [*range(2, 10), 12, 16, 21, 27, 32, 41])
def test_every_family_at_many_orders(unchecked, dtype, n):
    for seed in range(max(1, 16 // n)):
        a = np.stack([family(n, dtype, seed) for family in spectra.SEMISIMPLE]).astype(dtype)
        check_basis(unchecked, a, at_most=1e4)
        if n <= 16:
            check_gradient(a[:-2])  # The last two have gradients at the ends of the range.


@pytest.mark.slow
@pytest.mark.parametrize("n", [64, 97, 128])
def test_the_largest_orders(unchecked, dtype, n):
    check_basis(unchecked, spectra.unsymmetric(n, dtype, spectra.SEMISIMPLE[:6]))
