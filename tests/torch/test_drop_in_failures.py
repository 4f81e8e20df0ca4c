"""Under `cholsolve.torch.enable`, a failed matrix that a loss leaves out spoils no gradient that
PyTorch's CPU keeps finite."""

import numpy as np
import pytest

from cholsolve.measure.inputs import normal, positive_definite
from tests.support.drop_in import assert_near, both, enabled
from tests.support.tensors import tensor, torch

linalg = torch.linalg
A, S = [[4.0, 2], [2, 10]], [[1.0, 3], [3, 9]]


def with_failures(n, dtype):
    """The first succeeds. The others have a negative pivot or a zero one, first or later."""
    a = np.repeat(positive_definite(np, 1, n, dtype), 5, axis=0)
    a[1], a[2, n // 2, n // 2], a[3] = -a[1], -1, 0
    a[4, -1], a[4, :, -1] = 0, 0
    return a


def masked_gradient(function, a):
    a = a.clone().requires_grad_()
    result, *_, info = function(a)
    result[info == 0].abs().sum().backward()
    return a.grad


def log_likelihood(a):
    factor, info = linalg.cholesky_ex(a)
    fit = torch.cholesky_solve(torch.ones_like(a[..., :1]), factor).sum((-2, -1))
    return fit + factor.diagonal(0, -2, -1).real.log().sum(-1), info


def test_a_scale_that_the_matrices_share_has_the_gradient_of_those_that_succeed():
    def slope_and_curvature(matrices):
        s = tensor(1.0, requires_grad=True)
        factor, info = linalg.cholesky_ex(s * tensor(matrices))
        (slope,) = torch.autograd.grad(factor[info == 0].sum(), s, create_graph=True)
        return slope.item(), torch.autograd.grad(slope, s)[0].item()

    with enabled():
        assert slope_and_curvature([A, S]) == pytest.approx((3, -1.5))


@pytest.mark.parametrize(
    ("n", "dtype"), [(3, "complex128"), (13, "float32"), (40, "float64"), (140, "float32")]
)
@pytest.mark.parametrize("upper", [False, True])
def test_a_failed_factor_is_pytorchs_up_to_its_bad_pivot_and_then_minus_the_identity(
    n, dtype, upper
):
    a = tensor(with_failures(n, dtype))
    found, expected, plans = both(lambda: linalg.cholesky_ex(a, upper=upper))
    assert (plans, found.info.tolist()) == (1, expected.info.tolist())
    for ours, theirs, info in zip(found.L, expected.L, found.info.tolist(), strict=True):
        ours, theirs, good = *(x.mH if upper else x for x in (ours, theirs)), (info or n + 1) - 1
        assert ours.isfinite().all()
        assert_near(ours[:good, :good], theirs[:good, :good], 1e-5)
        assert torch.equal(ours[:, good:], -torch.eye(n).to(a)[:, good:])


@pytest.mark.parametrize("function", [linalg.cholesky_ex, log_likelihood])
def test_a_failed_cholesky_factor_adds_nothing_to_a_gradient(function):
    a = tensor(with_failures(3, "complex128"))
    found, expected, _ = both(lambda: masked_gradient(function, a))
    assert_near(found[0], expected[0])
    assert not found[1:].any()


def test_what_is_not_finite_in_the_factor_is_what_was_not_in_the_matrix():
    overflows, holds_nan = [[1e-30, 0], [1e30, 1]], [[-1, 0], [np.nan, 1]]
    with enabled():
        factor, info = linalg.cholesky_ex(tensor(np.float32([overflows, holds_nan])))
        assert log_likelihood(tensor([S]))[0].isnan().all()
    assert info.tolist() == [2, 1]
    assert factor.isfinite().tolist() == [[[True] * 2] * 2, [[True] * 2, [False, True]]]


@pytest.mark.parametrize(
    "function",
    [
        linalg.inv_ex,
        linalg.lu_factor_ex,
        lambda a: linalg.solve_ex(a, tensor(normal(np, (3, 2), "float64"))),
        lambda a: (linalg.det(a), linalg.lu_factor_ex(a).info),
        lambda a: (linalg.slogdet(a).logabsdet, linalg.lu_factor_ex(a).info),
    ],
    ids=["inv_ex", "lu_factor_ex", "solve_ex", "det", "slogdet"],
)
def test_a_gradient_through_lu_is_finite_wherever_pytorchs_is(function):
    a = tensor(with_failures(3, "float64"))
    found, expected, plans = both(lambda: masked_gradient(function, a))
    assert plans > 0
    assert_near(found[expected.isfinite()], expected[expected.isfinite()])
