"""Runs a piece of plain PyTorch with and without `cholsolve.torch.enable`, and compares."""

import contextlib
from unittest import mock

import pytest

import cholsolve
from cholsolve.runtime.executor import Executable
from tests.support.tensors import DEVICE, torch

OLDER_SPELLINGS = pytest.mark.filterwarnings(r"ignore:torch\.\w+ is deprecated")
# PyTorch 2.14 has removed the first two, and added the others.
ABSENT = {
    name
    for name in ("cholesky", "qr", "linalg_polar", "linalg_polar.out", "linalg_matrix_sqrth")
    if not hasattr(torch.ops.aten, name.partition(".")[0])
}


def older(name):
    """That function of `torch`, in a list that is empty if it has been removed."""
    return [] if name in ABSENT else [getattr(torch, name)]


@contextlib.contextmanager
def counting():
    """Yields a mock whose `call_count` is the number of our plans that have run."""
    plans, run = mock.Mock(), Executable.run

    def counted(*arguments):
        plans()  # Without the arguments, which would keep tensors alive.
        run(*arguments)

    with mock.patch.object(Executable, "run", counted):
        yield plans


@contextlib.contextmanager
def enabled():
    with cholsolve.torch.enable(cpu=DEVICE == "cpu"), counting() as plans:
        yield plans


def pivots(a, value=3, dtype=torch.int32):
    return torch.full(a.shape[:-1], value, dtype=dtype, device=a.device)


def both(work):
    """The result on our kernels, the one on PyTorch's, and the number of our plans."""
    with counting() as plans:
        expected = work()
    assert plans.call_count == 0
    with enabled() as plans:
        return work(), expected, plans.call_count


def listed(result):
    return [result] if isinstance(result, torch.Tensor) else list(result)


def layouts(result):
    return [(x.shape, x.stride(), x.dtype, x.device, x.requires_grad) for x in listed(result)]


def determined(name, result):
    """The results of the function of that name, less the order and phases that are arbitrary."""
    results = listed(result)
    if "svd" in name and len(results) == 3:
        u, s, v = results
        v, k = v.mH if "linalg" in name else v, s.shape[-1]
        phases = u[..., :k].sum(-2, keepdim=True).conj()
        return [
            s,
            u[..., :k] * phases,
            v[..., :k] * phases,
            *(x.detach() @ x.detach().mH for x in (u, v)),
        ]
    if "eig" not in name or not results[0].numel():
        return results
    w, *vectors = results
    order = (w.real + 0.37 * w.imag if w.is_complex() else w).argsort()
    vectors = [v.take_along_dim(order[..., None, :], -1) for v in vectors]
    return [w.take_along_dim(order, -1), *(v * v.sum(-2, keepdim=True).conj() for v in vectors)]


def weights(x):
    """Fixed, and different for each entry."""
    angles = torch.arange(1.0, x.numel() + 1, dtype=torch.float64).reshape(x.shape)
    return (torch.exp(1j * angles) if x.is_complex() else angles.cos()).to(x)


def gradients(results, inputs):
    used = [x for x in results if x.requires_grad]
    return torch.autograd.grad(used, inputs, [*map(weights, used)], materialize_grads=True)


def assert_near(found, expected, tolerance=1e-10):
    """Relative to the largest entry. Integers, such as `info` and pivots, must be equal."""
    for x, y in zip(listed(found), listed(expected), strict=True):
        inexact = y.numel() and (y.is_floating_point() or y.is_complex())
        atol = tolerance * max(1, y.detach().abs().max().item()) if inexact else 0
        torch.testing.assert_close(x, y, rtol=0, atol=atol)


def assert_same(name, found, expected, tolerance=1e-10):
    assert layouts(found) == layouts(expected)
    assert_near(determined(name, found), determined(name, expected), tolerance)


linalg = torch.linalg


def _pivots(a):
    return torch.tensor([2, 3, 3], dtype=torch.int32, device=a.device).expand(a.shape[:-1])


def _sqrth(a, **out):
    """Only the operator takes `out`."""
    return torch.ops.aten.linalg_matrix_sqrth.out(a, **out) if out else linalg.matrix_sqrth(a)


# Each is given positive definite A and any B, of order 3, and passes on `out`.
CALLS = {
    "cholesky": lambda a, b, **k: linalg.cholesky(a, **k),
    "cholesky_ex": lambda a, b, **k: linalg.cholesky_ex(a, upper=True, check_errors=True, **k),
    "torch.cholesky": lambda a, b, **k: torch.cholesky(a, True, **k),
    "cholesky_solve": lambda a, b, **k: torch.cholesky_solve(b[..., :2], a[0], **k),
    "cholesky_inverse": lambda a, b, **k: torch.cholesky_inverse(a.tril(), **k),
    "solve_triangular": lambda a, b, **k: linalg.solve_triangular(a, b[0, :, :2], upper=True, **k),
    "solve_triangular from the right": lambda a, b, **k: linalg.solve_triangular(
        a.mH, b[:, :2].conj(), upper=False, left=False, unitriangular=True, **k
    ),
    "triangular_solve": lambda a, b, **k: torch.triangular_solve(b[0], a, False, True, **k),
    "lu_factor_ex": lambda a, b, **k: linalg.lu_factor_ex(a.flip(-2), **k),
    "lu": lambda a, b, **k: linalg.lu(a.flip(-2), **k),
    "lu_solve": lambda a, b, **k: linalg.lu_solve(a, _pivots(a), b[..., :1], adjoint=True, **k),
    "lu_solve from the right": lambda a, b, **k: linalg.lu_solve(
        a, _pivots(a), b[0, :2], left=False, adjoint=True, **k
    ),
    "solve": lambda a, b, **k: linalg.solve(b, a[..., 0], **k),
    "solve_ex": lambda a, b, **k: linalg.solve_ex(b, a[0, :1], left=False, **k),
    "inv_ex": lambda a, b, **k: linalg.inv_ex(b, **k),
    "det": lambda a, b, **k: linalg.det(b, **k),
    "slogdet": lambda a, b, **k: linalg.slogdet(b[0], **k),
    "qr": lambda a, b, **k: linalg.qr(b[..., :2], **k),
    "qr for R": lambda a, b, **k: linalg.qr(b.detach()[:, :2], "r", **k),
    "geqrf": lambda a, b, **k: torch.geqrf(b.detach()[..., :2], **k),
    "householder_product": lambda a, b, **k: linalg.householder_product(b, a[:, 0, 1:], **k),
    "eigh": lambda a, b, **k: linalg.eigh(b, "U", **k),
    "eigvalsh": lambda a, b, **k: linalg.eigvalsh(b, **k),
    "eig": lambda a, b, **k: linalg.eig(b, **k),
    "eigvals": lambda a, b, **k: linalg.eigvals(b, **k),
    "linalg.svd": lambda a, b, **k: linalg.svd(b[..., :2], **k),
    "torch.svd": lambda a, b, **k: torch.svd(b[:, :2], **k),
    "svdvals": lambda a, b, **k: linalg.svdvals(b, **k),
    "pinv": lambda a, b, **k: linalg.pinv(b[:, :2], **k),
    "matrix_rank": lambda a, b, **k: linalg.matrix_rank(b[..., [0, 1, 0]], **k),
    "lstsq": lambda a, b, **k: linalg.lstsq(b[..., :2], a[:1], driver="gels", **k),
    "lstsq of least norm": lambda a, b, **k: linalg.lstsq(b[:, :2], a[:, 0, :2], **k),
}
if "cholesky" in ABSENT:
    del CALLS["torch.cholesky"]
if "linalg_polar" not in ABSENT:
    CALLS["polar"] = lambda a, b, **k: linalg.polar(b[..., :2], **k)
    CALLS["matrix_sqrth"] = lambda a, b, **k: _sqrth(a, **k)
WITHOUT_GRADIENT = ("qr for R", "geqrf", "matrix_rank")
# These check nothing, and so have no reason to wait for the GPU.
ASYNCHRONOUS = {
    "cholesky_ex": lambda a, b: linalg.cholesky_ex(a),
    "lu_solve": lambda a, b: linalg.lu_solve(a, pivots(a), b),
    "orgqr": lambda a, b: torch.orgqr(b, a[:, 0]),
    "logdet": lambda a, b: torch.logdet(a),
    **{
        name: CALLS[name]
        for name in (
            *("cholesky_solve", "solve_triangular", "lu_factor_ex", "solve_ex", "inv_ex", "det"),
            *(
                "slogdet",
                "qr",
                "geqrf",
                "householder_product",
                "cholesky_inverse",
                "triangular_solve",
            ),
        )
    },
}


def operands(dtype=torch.complex128):
    generator = torch.Generator().manual_seed(0)
    x, b = torch.randn(2, 2, 3, 3, dtype=dtype, generator=generator)
    return (x @ x.mH + 9 * torch.eye(3)).to(DEVICE), b.clone().to(DEVICE)
