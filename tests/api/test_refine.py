"""`solve_refined`, against the criterion of LAPACK's dsgesv and the gate of `solve`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cholsolve
from cholsolve.algorithms import chunks
from cholsolve.measure import gates
from cholsolve.steered import refine
from tests.support import families, general
from tests.support.devices import get, put


@pytest.fixture(params=["float64", "complex128"])
def dtype(request):
    return request.param


def solved(device, a, b, **options):
    return [*map(get, cholsolve.solve_refined(put(device, a), put(device, b), **options))]


def right_hand_sides(a, columns, dtype):
    return a @ families.gaussian((a.shape[-1], columns), dtype, 1) / (8 * a.shape[-1])


@pytest.mark.parametrize("n", [3, 34])
def test_each_general_matrix_converges_or_falls_back(device, dtype, n):
    a = general.mixed(n, n, dtype, general.REGULAR)
    x, iterations = solved(device, a, b := right_hand_sides(a, 2, dtype))
    assert gates.solve_refined(a, b, x, iterations) <= 1
    found = dict(zip(general.REGULAR, iterations, strict=True))
    assert 1 <= found[general.dense] <= 3
    assert found[general.huge] == found[general.tiny] == -1


@pytest.mark.parametrize(("n", "upper"), [(3, False), (34, True)])
def test_each_definite_matrix_converges_or_falls_back(device, dtype, n, upper):
    a = families.mixed(n, dtype)
    b, triangle = right_hand_sides(a, 1, dtype), families.only_triangle(a, upper)
    x, iterations = solved(device, triangle, b, assume_a="pos", upper=upper)
    assert gates.solve_refined(a, b, x, iterations) <= 1
    found = dict(zip(families.FAMILIES, iterations, strict=True))
    assert 1 <= found[families.shifted] <= 3
    assert found[families.planted] == found[families.huge] == found[families.tiny] == -1


def test_what_single_precision_cannot_hold_is_exact_in_every_entry(device):
    a = np.stack([np.diag([1e200, 1]), np.diag([1e-200, 1]), np.eye(2), np.eye(2), np.eye(2)])
    b = np.array([[1, 1], [1, 1], [1e200, 1], [1e-200, 1e-200], [0, 0]])[..., None]
    x, iterations = solved(device, a, b)
    assert_array_equal(x, b / a.diagonal(0, 1, 2)[..., None])
    assert iterations.tolist() == [-1, -1, -1, -1, 0]


@pytest.mark.parametrize("unit", [1, 1 + 1j])
@pytest.mark.parametrize("assume_a", ["gen", "pos"])
def test_underflow_is_not_taken_for_convergence(device, assume_a, unit):
    last_entries = [
        *((1e-44, 1e-44 / 3), (1e-35, 1e-35 / 3), (1, 1e-50)),  # The residual underflows.
        *((1e30, 1e-10 / 3), (1e30, 1e-20)),  # The correction does.
        *((1e-44, 1e-10 / 3), (1e-42, 1e-10 / 3)),  # The matrix does.
    ]
    a = np.stack([np.diag([1, entry]) for entry, _ in last_entries])
    b = unit * np.array([[1, entry] for _, entry in last_entries])[..., None]
    x, _ = solved(device, a, b, assume_a=assume_a)
    np.testing.assert_allclose(x, b / a.diagonal(0, 1, 2)[..., None], rtol=1e-15)


def test_underflow_that_costs_no_digit_is_no_reason_to_give_up(device):
    points = np.arange(34.0)
    a = np.exp(-((points - points[:, None]) ** 2)) * np.array([1e-12, 1, 1e12])[:, None, None]
    x, iterations = solved(device, a, b := right_hand_sides(a, 2, "float64"))
    assert (iterations > 0).all()
    assert gates.solve_refined(a, b, x, iterations) <= 1


@pytest.mark.parametrize("unit", [1, 1 + 1j])
def test_a_badly_scaled_matrix_gets_double_precision(device, unit):
    """Its first residual already passes the criterion of dsgesv."""
    diagonal = unit * np.array([3e5, 3e-5])
    x, iterations = solved(device, np.diag(diagonal), np.ones(2))
    assert iterations > 0
    np.testing.assert_allclose(x, 1 / diagonal, rtol=1e-15)


def test_a_matrix_keeps_its_result_while_others_go_on(device):
    a = np.stack([general.dense(4, 4, "float64", 0), np.ones((4, 4)) + 1e-6 * np.eye(4)])
    x, iterations = solved(device, a, b := np.arange(4.0))
    assert 0 < iterations[0] < iterations[1]
    assert_array_equal(x[0], solved(device, a[0], b)[0])


@pytest.mark.parametrize("assume_a", ["gen", "pos"])
def test_failures_and_fallbacks_in_a_broadcast_batch_of_several_chunks(
    device, monkeypatch, assume_a
):
    monkeypatch.setattr(chunks, "CHUNK", 4)
    monkeypatch.setattr(refine, "CHUNK", 4)
    a = np.array([[[4, 2], [2, 10]], [[1, 1], [1, 1]], [[1e50, 0], [0, 1e50]]])[:, None]
    b = families.gaussian((3, 2, 1), "float64", 0)
    with pytest.raises(cholsolve.LinAlgError) as expected:
        cholsolve.solve(a, b, assume_a=assume_a)
    with pytest.raises(expected.type) as raised:
        solved(device, a, b, assume_a=assume_a)
    assert str(raised.value) == str(expected.value)
    assert_array_equal(raised.value.info, expected.value.info)
    x, iterations = solved(device, a, b, assume_a=assume_a, check=False)
    assert np.isnan(x[1]).all()
    assert_array_equal(iterations[1:], -1)
    assert gates.solve_refined(a[::2], b, x[::2], iterations[::2]) <= 1
    assert_array_equal(solved(device, a[2], b[0, :, 0])[0], b[:1, :, 0] / 1e50)


def test_single_precision_is_refused():
    with pytest.raises(TypeError, match=r"dtype float32.*use solve"):
        cholsolve.solve_refined(np.eye(2, dtype="f"), np.ones(2, "f"))


@pytest.mark.slow
def test_a_real_matrix(unchecked, real_matrix):
    a = real_matrix("1138_bus")[:400, :400]
    x, iterations = solved(unchecked, a, b := np.ones((400, 1)), assume_a="pos")
    assert iterations > 0
    assert gates.solve_refined(a, b, x, iterations) <= 1
