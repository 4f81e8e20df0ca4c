"""A partition of a card, with fewer multiprocessors than the card reports."""

import numpy as np
import pytest
import scipy.linalg

import cholsolve
from cholsolve.dispatch import operation, plans
from tests.support import families

RANDOM = np.random.default_rng(0)


def lu(cupy):
    a = RANDOM.standard_normal((300, 300)).astype("complex128")
    return lambda: cholsolve.lu_factor(cupy.asarray(a)), scipy.linalg.lu_factor(a)[0]


def qr(cupy):
    a = RANDOM.standard_normal((1100, 40))
    return lambda: [cholsolve.qr(cupy.asarray(a), "r")], np.linalg.qr(a, "r")


def eigvalsh(cupy):
    a = families.easy((), 200, "float64")
    return lambda: [cholsolve.eigvalsh(cupy.asarray(a))], np.linalg.eigvalsh(a)


def pivoted(cupy):
    a = np.diag(np.arange(256.0, 0, -1))
    on_card = cupy.asarray(a)
    return lambda: cholsolve.cholesky_pivoted(on_card, max_rank=3, check=False), a[:, :3] ** 0.5


@pytest.fixture
def attempts(driver, monkeypatch):
    """The grids of the cooperative launches that a partition of one multiprocessor is asked for."""
    grids, real = [], driver.cuLaunchCooperativeKernel
    monkeypatch.setattr(plans, "_refusing", set())
    monkeypatch.setattr(driver, "partition", 1)
    monkeypatch.setattr(
        driver, "cuLaunchCooperativeKernel", lambda *a: (grids.append(a[1]), real(*a))
    )
    yield grids
    for cache in plans.planned, plans.loaded, operation._prepare:
        cache.cache_clear()


@pytest.mark.parametrize("case", [lu, qr, eigvalsh, pivoted])
def test_a_refused_launch_gives_way_to_kernels_that_need_none(cupy, attempts, case):
    call, expected = case(cupy)
    np.testing.assert_allclose(call()[0].get(), expected, atol=1e-9)
    assert len(attempts) == 1


def test_a_call_that_has_worked_falls_back_too_and_is_refused_only_once(
    cupy, driver, attempts, capture
):
    call, expected = pivoted(cupy)
    driver.partition = 1000
    call()
    driver.partition = 1
    found, replay = capture(call)
    replay()
    for result in found, call():
        np.testing.assert_allclose(result[0].get(), expected)
    assert len(attempts) == 2


def test_any_other_failure_is_raised(cupy, driver, attempts, monkeypatch):
    monkeypatch.setattr(driver, "cuLaunchCooperativeKernel", None)
    with pytest.raises(cupy.cuda.driver.CUDADriverError):
        pivoted(cupy)[0]()
    assert not plans._refusing
