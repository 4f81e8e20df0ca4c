"""A failed matrix with a zero cotangent adds nothing to a gradient, and no other is masked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cholsolve
from cholsolve.dispatch.operation import OPERATIONS
from cholsolve.grad import vjp
from tests.support.gradients import ONE_OF_EACH, Case, cotangent, members
from tests.support.tensors import tensor, torch

ct, functional = cholsolve.torch, torch.autograd.functional
A, S, Y = np.array([[4.0, 2], [2, 10]]), np.array([[1.0, 3], [3, 9]]), np.array([[6.0], [12]])
EXTRA = [
    Case("cholesky_jitter", "hermitian", ((3, 3),), {}),
    Case("lstsq", "general", ((4, 3), (4, 2)), {"method": "qr"}),
    Case("eigh", "hermitian", ((3, 3), (3, 3)), {}),
]


def unchecked(case, *inputs):
    options = {"check": False} if "check" in OPERATIONS[case.function].options else {}
    return vjp(getattr(cholsolve, case.function), *inputs, **case.options, **options)


@pytest.mark.parametrize("case", ONE_OF_EACH + EXTRA, ids=str)
def test_nan_in_one_matrix_of_each_operand_while_the_other_is_shared(case):
    alone = [x[(0,) * (x.ndim - 2)] for x in case.inputs("complex128")]
    if case.function == "eigh" and len(alone) == 2:
        alone[1] = alone[0] @ alone[0] + 1
    alone = [x[:, None] if x.ndim == 1 else x for x in alone]
    result, pullback = unchecked(case, *alone)
    weights = cotangent(case, result)
    expected = pullback(weights)

    for place, x in enumerate(alone):
        inputs = [np.stack([x * np.nan, x]) if y is x else y for y in alone]
        _, pullback = unchecked(case, *inputs)
        for ignored in True, False:
            both = [w if w is None else np.stack([w * (not ignored), w]) for w in members(weights)]
            found = list(pullback(tuple(both) if isinstance(weights, tuple) else both[0]))
            if ignored:
                assert_array_equal(found[place][0], 0)
                found[place] = found[place][1]
                for ours, right in zip(found, expected, strict=True):
                    assert_allclose(ours, right, atol=1e-11, equal_nan=False)
            else:
                assert any(np.isnan(x).any() for x in found)


def factor(a):
    return ct.cholesky_ex(a).factor


def likelihood(a, y):
    l = factor(a)
    return torch.cat([ct.cho_solve(l, y)[..., 0], ct.cho_logdet(l)[..., None]], -1)


def first_outer(v):
    return ct.gemm(v[..., :1], v[..., :1], trans_b="C")


# Each fails for S, or follows a call that does.
PROGRAMS = {
    "cholesky_ex": lambda a, y: factor(a),
    "upper": lambda a, y: ct.cholesky(a, upper=True, check=False),
    "likelihood": likelihood,
    "cho_inverse": lambda a, y: ct.cho_inverse(factor(a)),
    "whiten": lambda a, y: ct.solve_triangular(factor(a), y, upper=False),
    "inv_triangular": lambda a, y: ct.inv_triangular(factor(a), upper=False),
    "sample": lambda a, y: ct.gemm(factor(a), y),
    "as sides": lambda a, y: ct.solve(y * y.mT + tensor(A), factor(a)),
    "solve_ex": lambda a, y: ct.solve_ex(a, y)[0],
    "solve_ex pos": lambda a, y: ct.solve_ex(a, y, assume_a="pos")[0],
    "solve": lambda a, y: ct.solve(a, y, check=False),
    "solve pos": lambda a, y: ct.solve(a, y, assume_a="pos", check=False),
    "inv": lambda a, y: ct.inv(a, check=False),
    "slogdet": lambda a, y: ct.slogdet(factor(a)).logabsdet + ct.slogdet(a).logabsdet,
    "det": lambda a, y: ct.det(factor(a)),
    "qr": lambda a, y: ct.qr(factor(a)).R,
    "logmh": lambda a, y: ct.logmh(a - a.new_ones(2).diag(), check=False),
    "eigh": lambda a, y: first_outer(ct.eigh(y * y.mT, b=a, check=False).eigenvectors),
    "eigvals": lambda a, y: ct.eigvals(factor(a), check=False).real,
    "svd": lambda a, y: first_outer(ct.svd(factor(a), check=False).U),
    "pinv": lambda a, y: ct.pinv(factor(a), check=False),
    "lstsq": lambda a, y: ct.lstsq(factor(a), y, check=False).x,
    "lstsq by qr": lambda a, y: ct.lstsq(a, y, method="qr", check=False).x,
}
QUICK = "cholesky_ex", "likelihood", "sample", "solve_ex", "logmh"


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in PROGRAMS]
)
def test_derivatives_of_shared_parameters_are_those_of_the_good_matrix_alone(name):
    """The residual is 0, and so is every cotangent, at the second of the two targets."""
    program, start = PROGRAMS[name], tensor(np.array([1.0, 0, 1]))

    def results(p, matrices):
        a = p[0] * tensor(np.stack(matrices)) + p[1] * tensor(np.diag([1.0, 0]))
        return program(a, p[2] * tensor(Y))

    good = results(start, [A])[0]
    assert not results(start, [S]).isfinite().all()
    for target in good / 3, good:

        def loss(p, matrices=(A, S), target=target):
            return ((results(p, matrices)[0] - target) ** 2).sum()

        slope = functional.jacobian(lambda p: loss(p, [A]), start)
        hessian = functional.hessian(lambda p: loss(p, [A]), start)
        torch.testing.assert_close(functional.jacobian(loss, start), slope)
        torch.testing.assert_close(functional.vhp(loss, start, start + 1)[1], hessian @ (start + 1))
        torch.testing.assert_close(functional.hvp(loss, start, start + 1)[1], hessian @ (start + 1))
    ahead, behind = (results(start + t * (start + 1), [A]) for t in (1e-6, -1e-6))
    curvature = 2 * (((ahead - behind) / 2e-6) ** 2).sum()
    assert curvature > 1e-4
    torch.testing.assert_close((start + 1) @ hessian @ (start + 1), curvature, rtol=1e-6, atol=0)


def test_masking_by_info():
    def loss(s, matrices):
        l, info = ct.cholesky_ex(s * matrices)
        return torch.where(info[..., None, None] == 0, l, 0).sum()

    s, matrices = tensor(np.float64(1), requires_grad=True), tensor(np.stack([A, S]))
    l, info = ct.cholesky_ex(s * matrices)
    assert_allclose(torch.autograd.grad(l[info == 0].sum(), s)[0].item(), 3)
    each = torch.vmap(torch.func.grad(loss), (None, 0))(s, matrices)
    assert_allclose(each.tolist(), [3, 0])
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    assert_allclose(torch.autograd.grad(compiled(s, matrices), s)[0].item(), 3)
    torch.compiler.reset()


def test_a_matrix_with_nan_in_one_right_hand_side_has_not_failed():
    def loss(a, b):
        return ((ct.solve(a, b)[:, 0] - 1) ** 2).sum()

    a, b = tensor(A), tensor(np.hstack([Y, Y * np.nan]))
    found = functional.hessian(lambda b: loss(a, b), b)[:, 0, :, 0]
    torch.testing.assert_close(found, tensor(2 * np.linalg.inv(A @ A)))


def test_nan_in_the_triangle_that_is_not_read_is_no_failure():
    def loss(l):
        return (ct.cho_logdet(l) + ct.expmh(l)[0, 0]) ** 2 / 2 - ct.expmh(l)[0, 0] * np.e

    l, v = tensor(np.eye(2)), tensor(np.diag([1.0, 2]))
    unread = tensor(np.array([[0, np.nan], [0, 0]]))
    torch.testing.assert_close(*(functional.hvp(loss, x, v)[1] for x in (l + unread, l)))


def test_a_gradient_that_does_not_exist_is_not_zero_for_a_zero_cotangent():
    """It is that of the square of this root, which is I."""
    _, pullback = vjp(cholsolve.sqrtmh, np.zeros((2, 2)))
    assert np.isnan(pullback(np.zeros((2, 2)))[0]).all()
