"""`cholsolve.dask` on a real cluster: two worker processes on the loopback interface."""

import importlib.util
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import adjoint, normal
from tests.support import families

distributed = pytest.importorskip("distributed", reason="Dask is not installed")

import dask  # noqa: E402
import dask.array as da  # noqa: E402

import cholsolve.dask as lazy  # noqa: E402
from tests import ROOT  # noqa: E402
from tests.support.lazy import failure  # noqa: E402

PATIENCE = 300  # Seconds, for what takes a few on an idle machine.


@pytest.fixture(scope="module")
def client():
    # A worker that compiles kernels on a busy machine is slow to answer, but not dead.
    with (
        dask.config.set({"distributed.scheduler.worker-ttl": None}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Or its HTTP port is fixed.
            memory_limit=None,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def compute(client, *arrays):
    futures = client.compute(arrays)
    distributed.wait(futures, PATIENCE)
    return client.gather(futures)


def test_494_bus_in_uneven_tiles(client, real_matrix):
    a, b = real_matrix("494_bus"), normal(np, (494, 3), "float64")
    chunked = da.from_array(families.only_triangle(a, False), ((130, 7, 99, 160, 98), (250, 244)))
    factor = lazy.cholesky(chunked)
    x = lazy.solve(chunked, da.from_array(b, (200, 2)), assume_a="pos")
    factor, x, logdet = compute(client, factor, x, lazy.cho_logdet(factor))
    assert gates.cholesky(a, factor) <= 1
    assert gates.positive_solve(a, b, x) <= 1
    assert_allclose(logdet, 1628.40603261, rtol=1e-11)


@pytest.mark.parametrize("upper", [False, True])
def test_the_gates(client, dtype, upper):
    family = families.planted if upper else families.shifted
    a, b = families.make(family, 70, dtype), normal(np, (70, 2), dtype)
    chunked = da.from_array(families.only_triangle(a, upper), ((30, 9, 31), 40))
    factor = lazy.cholesky(chunked, upper=upper)
    factor, x, y = compute(
        client,
        factor,
        lazy.cho_solve(factor, b, upper=upper),
        lazy.solve_triangular(factor, b, upper=upper),
    )
    assert gates.cholesky(a, adjoint(factor) if upper else factor) <= 1
    assert gates.positive_solve(a, b, x) <= 1
    assert gates.triangular_solve(factor, b, y, lower=not upper) <= 1
    if np.finfo(dtype).bits == 32 and not upper:
        assert gates.acceptance(a, factor) <= 1


def test_a_batch_of_every_family(client):
    a, b = families.mixed(12, "complex64"), normal(np, (12, 1), "complex64")
    chunked = da.from_array(a, (2, 5, 12))
    tame = chunked[:4]
    factor, x, inverse = compute(
        client,
        lazy.cholesky(chunked),
        lazy.solve(tame, b, assume_a="pos"),
        lazy.inv(tame, assume_a="pos"),
    )
    assert gates.cholesky(a, factor) <= 1
    assert gates.positive_solve(a[:4], b, x) <= 1
    assert gates.inverse(a[:4], inverse) <= 1


@pytest.mark.parametrize("name", ["solve", "inv", "slogdet", "qr", "eigh", "eig"])
def test_general_batches_get_the_plain_functions_bits(client, name):
    a = normal(np, (6, 4, 4), "complex64")
    count = 2 if name == "solve" else 1
    ours = getattr(lazy, name)(*[da.from_array(a, (3, 2, 4))] * count)
    halves = [getattr(cholsolve, name)(*[half] * count) for half in (a[:3], a[3:])]
    if not isinstance(ours, tuple):
        ours, halves = [ours], [[half] for half in halves]
    for result, *parts in zip(compute(client, *ours), *halves, strict=True):
        assert_array_equal(result, np.concatenate(parts), strict=True)


def test_an_indefinite_matrix_and_a_batch_with_two(client):
    a = families.easy((5,), 40, "float64")
    a[3, 25, 25] = a[3, 35, 35] = a[4, 0, 0] = -1
    for matrices, words in (a[3], "pivot 26 "), (a, "index 3 .* pivot 26 .* 2 of 5 failed"):
        with pytest.raises(cholsolve.NotPositiveDefiniteError, match=words) as ours:
            compute(client, lazy.cholesky(da.from_array(matrices, (2, 11, 11)[-matrices.ndim :])))
        with pytest.raises(cholsolve.NotPositiveDefiniteError) as plain:
            cholsolve.cholesky(matrices)
        assert failure(ours.value) == failure(plain.value)


def test_a_real_indefinite_matrix(client, real_matrix):
    chunked = da.from_array(real_matrix("tumorAntiAngiogenesis_2"), ((4, 101, 200),) * 2)
    with pytest.raises(cholsolve.NotPositiveDefiniteError, match="pivot 7 "):
        compute(client, lazy.cholesky(chunked))


def held_back(chunk, block_id, marker):
    """From the third column of tiles on, A arrives only once `marker` exists."""
    if block_id[1] >= 2 and not marker.exists():
        distributed.secede()  # The worker goes on with other tasks.
        deadline = time.monotonic() + PATIENCE
        while not marker.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
    return chunk


def test_the_same_bits_after_a_worker_is_killed_midway(client, tmp_path):
    a, marker = families.make(families.planted, 80, "float64"), tmp_path / "go"
    chunked = da.from_array(a, 16)
    (undisturbed,) = compute(client, lazy.cholesky(chunked))

    factor = client.persist(lazy.cholesky(chunked.map_blocks(held_back, marker=marker, meta=a)))
    tiles = {future.key[1:]: future for future in distributed.futures_of(factor)}
    try:
        distributed.wait([tiles[i, j] for j in (0, 1) for i in range(j, 5)], PATIENCE)
        assert not tiles[2, 2].done()
        # Nothing has read this tile yet, so its only copy dies with the worker.
        (victim,) = client.who_has([tiles[4, 1]])[tiles[4, 1].key]
        os.kill(client.run(os.getpid, workers=[victim])[victim], signal.SIGKILL)
    finally:
        marker.touch()

    distributed.wait(factor, PATIENCE)
    (result,) = compute(client, factor)
    assert victim not in client.nthreads()
    assert_array_equal(result, undisturbed)
    assert gates.cholesky(a, result) <= 1
    client.wait_for_workers(2, PATIENCE)


@pytest.mark.slow
def test_the_example(device):
    if not isinstance(device, Emulator) and not importlib.util.find_spec("dask_cuda"):
        pytest.skip("dask-cuda is not installed")
    script = ROOT / "examples" / "cluster.py"
    variables = os.environ | {"PYTHONPATH": str(script.parent.parent)}
    done = subprocess.run(
        [sys.executable, script], env=variables, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stderr
    words = done.stdout.split()
    n, ours = int(words[1]), float(words[-1])

    # The covariance is a Toeplitz matrix, so Durbin's recursion gives the likelihood in O(n^2).
    x = np.linspace(0, 10, n)
    column = np.exp(-0.5 * x**2) + 0.01 * (x == 0)
    weights, variance, logdet = np.zeros(0), column[0], 0.0
    for k in range(1, n):
        logdet += np.log(variance)
        reflection = (column[k] - weights @ column[k - 1 : 0 : -1]) / variance
        weights = np.append(weights - reflection * weights[::-1], reflection)
        variance *= 1 - reflection**2
    energy = np.sin(x) @ scipy.linalg.solve_toeplitz(column, np.sin(x)) + logdet + np.log(variance)
    assert_allclose(ours, -0.5 * (energy + n * np.log(2 * np.pi)), rtol=1e-7)
