"""Streams, threads, processes and graph capture."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cholsolve
from cholsolve.measure import gates
from tests.support import families
from tests.support.devices import assign, get, index, put, using
from tests.support.paths import CHOLESKY_PATHS, cholesky_path


@pytest.mark.parametrize("layout", ["C", "misaligned"])
@pytest.mark.parametrize(("path", "n"), CHOLESKY_PATHS.items())
def test_two_replays_with_unrelated_allocations_between(device, path, n, layout):
    values = families.easy((2,), n, "float64")
    a, b = put(device, values, "C"), put(device, values[..., :5], layout)

    def work():
        factor, info = cholsolve.cholesky_ex(a)
        x = cholsolve.solve_triangular(factor, b, upper=False, check=False)
        family = cholsolve.solve(a, b, assume_a="pos", check=False), cholsolve.cho_inverse(factor)
        return (
            factor,
            info,
            x,
            cholsolve.gemm(factor, x),
            *family,
            cholsolve.cho_update(factor, index(factor, (..., slice(2))), check=False),
        )

    with cholesky_path(device, "float64", path):
        eager = [get(result) for result in work()]
        stream = device.new_stream()
        with using(device, stream):
            stream.begin_capture()
            captured = work()
            graph = stream.end_capture()

    gc.collect()  # Frees whatever the capture did not keep.
    with using(device, stream):
        bystanders = []
        for scale in 2, 4:
            bystanders += [put(device, np.full(size, 7.0)) for size in (1, 16, 10 * n, 2 * n * n)]
            assign(a, scale**2 * values)
            graph.launch(stream)
            for result, expected, factor in zip(
                captured, eager, (scale, 1, 1 / scale, 1, scale**-2, scale**-2, scale), strict=True
            ):
                np.testing.assert_allclose(get(result), factor * expected, rtol=1e-9, atol=1e-12)
        assert all((get(array) == 7).all() for array in bystanders)


def test_the_tiled_kernels_do_not_synchronize_without_check(device, monkeypatch):
    a = put(device, np.eye(130))
    monkeypatch.setattr(device, "download", lambda array: pytest.fail("it synchronized"))
    results = (
        cholsolve.cholesky(a, check=False),
        cholsolve.cholesky_ex(a).factor,
        cholsolve.solve_triangular(a, a, upper=True, check=False),
        cholsolve.gemm(a, a),
    )
    monkeypatch.undo()
    assert all(np.array_equal(get(result), np.eye(130)) for result in results)


@pytest.mark.parametrize("path", ["panel", "blocked"])
def test_streams_share_a_plan_but_not_its_scratch(device, path):
    values = families.easy((2,), 150, "float32")
    inputs = [put(device, matrix, "C") for matrix in values]
    streams, factors = [device.new_stream(), device.new_stream()], []
    with cholesky_path(device, "float32", path):
        for turn in range(6):
            with using(device, streams[turn % 2]):
                factors.append(cholsolve.cholesky(inputs[turn % 2], check=False))
    for stream in streams:
        stream.synchronize()
    results = np.array([get(factor) for factor in factors]).reshape(3, 2, 150, 150)
    assert gates.cholesky(values, results[0]) <= 1
    assert (results == results[0]).all()


def test_threads():
    values = [families.easy((), n, "float64") for n in (3, 20, 70, 140) * 3]
    with ThreadPoolExecutor(6) as pool:
        factors = list(pool.map(cholsolve.cholesky, values))
    assert all(gates.cholesky(a, factor) <= 1 for a, factor in zip(values, factors, strict=True))
    assert np.array_equal(factors[3], factors[-1])


def test_threads_of_several_processes_compile_one_kernel_at_once(tmp_path):
    program = """
from concurrent.futures import ThreadPoolExecutor
from cholsolve.runtime.compiler import Kernel, compile_kernel
for binary in ThreadPoolExecutor(3).map(compile_kernel, [Kernel("clear")] * 3, [90] * 3):
    assert binary.cubin.read_bytes()[:4] == b"\\x7fELF" and "ret;" in binary.ptx.read_text()
"""
    environment = os.environ | {"CHOLSOLVE_CACHE_DIR": str(tmp_path)}
    processes = [subprocess.Popen([sys.executable, "-c", program], env=environment) for _ in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [
        ".cubin",
        ".json",
        ".ptx",
        ".sha256",
    ]
