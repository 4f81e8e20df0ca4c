"""The gradients of `svd`, `pinv` and `lstsq` at ties, at low rank and in single precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cholsolve
from cholsolve.grad import vjp
from cholsolve.measure.inputs import normal
from tests.grad.hard_cases import (
    left_vector,
    polar,
    right_vector,
    sides,
    singular_function,
    solution,
)
from tests.support.gradient_gate import (
    assert_gate,
    assert_nan,
    gradient,
    relative_errors,
    single,
    with_singular_values,
)
from tests.support.tensors import tensor, torch

KINDS = pytest.mark.parametrize("dtype", ["float64", "complex128"])
SHAPES = pytest.mark.parametrize("shape", [(3, 3), (4, 3), (3, 4)])


def assert_differences(call, a, direction=None):
    direction = normal(np, a.shape, a.dtype.name, 20) if direction is None else direction
    ahead, behind = (call(cholsolve.torch, tensor(a + t * direction)) for t in (1e-6, -1e-6))
    change = (ahead - behind).numpy(force=True) / 2e-6
    weights = normal(np, change.shape, change.dtype.name, 7)
    slope = np.vdot(gradient(call, a), direction).real
    assert_allclose(slope, (weights * change).real.sum(), rtol=1e-6)


@KINDS
@SHAPES
def test_the_gate(shape, dtype):
    for values in [3, 2, 1], [1, 1e-2, 1e-4]:
        a = with_singular_values(values, shape, dtype)
        for call in polar, singular_function(torch.sqrt), right_vector(2), solution:
            assert_gate(call, a)
        assert_gate(lambda linalg, a: linalg.pinv(a), a)
        assert_gate(lambda linalg, a: linalg.svdvals(a), a)
    assert_gate(left_vector(0), with_singular_values([1.0003, 1, 0.5], shape, dtype))
    assert_gate(singular_function(torch.sqrt), with_singular_values([1, 1e-4, 1e-4], shape, dtype))


@pytest.mark.parametrize("shape", [(4, 4), (40, 4)])
def test_the_small_singular_values_of_a_graded_matrix_are_distinct(shape):
    a = single(normal(np, (4, *shape), "float64") * [1e-9, 1, 1e-8, 0.5])
    true = gradient(left_vector(3), a.astype("float64"), torch.linalg)
    assert relative_errors(gradient(left_vector(3), a), true).max() < 1e-3


@KINDS
@SHAPES
def test_at_a_tie_the_polar_factor_has_a_gradient_and_one_vector_has_none(shape, dtype):
    for values in [1, 1, 1], [2, 1e-2, 1e-2]:
        a = with_singular_values(values, shape, dtype, count=4)
        assert_differences(polar, a)
        assert relative_errors(gradient(polar, single(a)), gradient(polar, a)).max() < 1e-3
        for call in (
            lambda linalg, a: linalg.svd(a).U[..., 1].sum(-1).abs(),
            lambda linalg, a: linalg.svd(a).Vh[:, 2].sum(-1).abs(),
        ):
            assert_nan(call, a)
            assert_nan(call, single(a))
    assert_differences(polar, np.eye(*shape, dtype=dtype))


def rotation(linalg, a):
    u, _, vh = linalg.svd(a)
    sign = torch.linalg.det(u @ vh).detach()
    return torch.cat([u[:, :2], sign * u[:, 2:]], 1) @ vh


def test_kabsch_rotation_of_planar_points():
    assert_differences(rotation, normal(np, (3, 3), "float64") * [1, 1, 0])


TURN = np.linalg.qr(normal(np, (3, 3), "float64", 5))[0]
ROTATIONS = pytest.mark.parametrize(
    "turn", [np.eye(3), np.roll(np.eye(3), 1, 0), TURN * np.linalg.det(TURN)]
)


@ROTATIONS
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_distance_from_a_rotation_has_a_gradient_of_zero_at_one(turn, dtype):
    found = gradient(lambda linalg, f: ((f - polar(linalg, f)) ** 2).sum(), turn.astype(dtype))
    assert_allclose(found, 0, atol=20 * np.finfo(dtype).eps)


@ROTATIONS
@pytest.mark.parametrize("scale", [1, 1.5])
def test_the_kabsch_distance_of_a_regular_tetrahedron(turn, scale):
    corners = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])

    def distance(linalg, points):
        target = tensor(scale * corners @ turn).to(points.dtype)
        return ((points @ rotation(linalg, points.mT @ target) - target) ** 2).sum()

    expected = 2 * (1 - scale) * corners * normal(np, (), "float64", 7)
    for dtype in "float32", "float64":
        found = gradient(distance, corners.astype(dtype))
        assert_allclose(found, expected, atol=100 * np.finfo(dtype).eps)
    if scale != 1:
        assert_differences(distance, corners)


@KINDS
def test_a_null_vector(dtype):
    assert_differences(right_vector(-1), normal(np, (3, 4), dtype))
    assert_differences(right_vector(-1), with_singular_values([2, 1, 0], (4, 3), dtype, count=2))
    assert_nan(left_vector(2), with_singular_values([2, 1, 0], (4, 3), dtype))


@KINDS
def test_the_extra_columns_of_a_full_svd_have_a_gradient_only_together(dtype):
    def projector(linalg, a):
        extra = linalg.svd(a).U[:, 2:]
        return extra @ extra.mH

    a = normal(np, (4, 2), dtype)
    assert_differences(projector, a)
    assert_nan(left_vector(-1), a)


@SHAPES
def test_a_zero_singular_value(shape):
    a = np.eye(*shape) * np.array([2, 1, 0, 0])[: shape[1]]
    assert_differences(left_vector(0), a + 0.5 * np.eye(*shape, k=1) * (np.arange(shape[1]) == 1))
    assert_differences(lambda linalg, a: (linalg.svdvals(a) ** 2).sum(), a)
    if shape[0] != shape[1]:  # The cotangents of U and V hide a term.
        assert_nan(singular_function(lambda s: s), a)


def test_a_loss_that_depends_on_a_phase():
    assert_nan(lambda linalg, a: linalg.svd(a).U, normal(np, (3, 3), "complex128"))


def all_of_lstsq(rcond):
    def call(linalg, a):
        x, residuals, _, s = linalg.lstsq(a, sides(a), rcond)
        return torch.cat([x.flatten(), residuals.flatten(), s[..., :2].flatten()])

    return call


@KINDS
@SHAPES
def test_at_a_constant_low_rank(shape, dtype):
    a = with_singular_values([2, 1, 0], shape, dtype, count=1)[0]
    left, right = (normal(np, (n, n), dtype, n + seed) for seed, n in enumerate(shape))
    for call in lambda linalg, a: linalg.pinv(a, 1e-8), all_of_lstsq(1e-8):
        assert_differences(call, a, left @ a + a @ right)
    assert_allclose(gradient(all_of_lstsq(None), a), gradient(all_of_lstsq(1e-8), a), atol=1e-12)


@KINDS
@SHAPES
def test_a_cut_off_that_drops_a_sizeable_singular_value(shape, dtype):
    a = with_singular_values([2, 1, 0.6], shape, dtype, count=2)
    for call in lambda linalg, a: linalg.pinv(a, rtol=0.4), all_of_lstsq(0.4):
        assert_differences(call, a)


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_a_pseudo_inverse_whose_cube_is_out_of_range(scale):
    def call(linalg, a):
        return linalg.pinv(a)

    a = normal(np, (4, 3), "float64")
    assert relative_errors(gradient(call, single(scale * a)) * scale**2, gradient(call, a)) < 1e-5


def test_a_cut_off_inside_a_tie():
    assert_nan(lambda linalg, a: linalg.pinv(a, 0.5), np.diag([2, 1 + 3e-16, 1]))


@pytest.mark.parametrize("method", ["svd", "qr"])
def test_a_failed_matrix_spoils_only_its_own_gradients(method):
    a, b = normal(np, (2, 4, 3), "float64"), np.ones((2, 4, 1))
    a[0, :, 2] = a[0, :, 0] if method == "qr" else np.nan
    result, pullback = vjp(cholsolve.lstsq, a, b, method=method, check=False)
    for found in pullback((np.ones_like(result.x), None, None, None)):
        assert np.isnan(found[0]).all()
        assert np.isfinite(found[1]).all()


def test_the_residual_of_a_design_with_no_columns():
    _, pullback = vjp(cholsolve.lstsq, np.ones((2, 0)), np.array([1.0, 2]))
    assert_allclose(pullback((None, np.ones(1), None, None))[1], [2, 4])
