"""LU, QR and the eigensolvers under the rules for every function: graphs, streams, offsets and
other cards."""

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import normal
from tests.support import spectra
from tests.support.devices import alias, assign, get, put, untouched, using
from tests.support.paths import panel_path

PATHS = [("default", 4), ("default", 13), ("default", 35), ("tall", 35)]


def everything(a):
    """Every call that must not wait."""
    factors, reflectors = cholsolve.lu_factor(a), cholsolve.geqrf(a)
    return [
        *(*factors, cholsolve.lu_solve(factors, a, trans="T"), *cholsolve.solve_ex(a, a)),
        *(cholsolve.inv(a, check=False), *cholsolve.slogdet(a), cholsolve.det(a)),
        *(*reflectors, cholsolve.orgqr(*reflectors), *cholsolve.qr(a)),
        *(*cholsolve.eigh(a, check=False), cholsolve.eigvalsh(a, check=False)),
        *(*cholsolve.eig(a, check=False), cholsolve.eigvals(a, check=False)),
    ]


def assert_same(results, expected):
    for result, other in zip(results, expected, strict=True):
        np.testing.assert_array_equal(get(result), get(other), strict=True)


@pytest.mark.parametrize(("path", "n"), PATHS)
def test_a_graph_replays_on_new_values(device, path, n):
    first, second = normal(np, (2, 2, n, n), "float32")
    a = put(device, first, "C")
    with panel_path(device, "float32", path):
        expected = everything(put(device, second, "C"))
        device.current_stream().synchronize()
        with using(device, stream := device.new_stream()):
            stream.begin_capture()
            captured = everything(a)
            graph = stream.end_capture()
            assign(a, second)
            graph.launch(stream)
            assert_same(captured, expected)


@pytest.mark.parametrize(("path", "n"), PATHS)
def test_two_streams_share_no_scratch(device, path, n):
    a = put(device, normal(np, (2, n, n), "float32"), "C")
    streams, results = [device.new_stream(), device.new_stream()], []
    with panel_path(device, "float32", path):
        for stream in streams:
            with using(device, stream):
                results.append(everything(a))
    for stream in streams:
        stream.synchronize()
    assert_same(*results)


def test_an_inverse_in_a_loop_on_two_streams(device):
    a, streams, results = put(device, [[4.0, 2], [2, 10]]), [device.new_stream() for _ in "ab"], []
    for stream in 3 * streams:
        with using(device, stream):
            results.append(cholsolve.inv(a, check=False))
    for stream in streams:
        stream.synchronize()
    np.testing.assert_allclose([*map(get, results)], [np.array([[10, -2], [-2, 4]]) / 36] * 6)


@pytest.mark.parametrize(("path", "n"), PATHS)
@pytest.mark.parametrize("wide_axis", ["batch", "rows"])
def test_offsets_past_2_to_the_31_elements(unchecked, path, n, wide_axis):
    far = 4 * (2**31 + 64)
    strides = (far, 4 * n, 4) if wide_axis == "batch" else (4 * n, far // (n - 1) // 4 * 4 + 4, 4)
    a = normal(np, (2, n, n), "float32")
    wide = alias(untouched(unchecked, far + 2**20), a.shape, a.dtype, 0, strides)
    assign(wide, a)
    with panel_path(unchecked, "float32", path):
        for x, y in zip(everything(wide), everything(put(unchecked, a)), strict=True):
            np.testing.assert_allclose(get(x), get(y), rtol=1e-4, atol=1e-5)


@pytest.mark.emulator
@pytest.mark.parametrize("residency", [1, 2, 64])
def test_a_multi_block_panel_ends_at_any_residency_with_the_same_bits(residency):
    a, results = normal(np, (2, 70, 70), "float32"), []
    for device in Emulator(check=True, residency=residency, seed=residency), Emulator():
        with panel_path(device, "float32", "tall"):
            results.append([*cholsolve.lu_factor(put(device, a)), *cholsolve.geqrf(put(device, a))])
    assert_same(*results)


@pytest.mark.emulator
@pytest.mark.slow
@pytest.mark.parametrize("sm", [75, 80, 86, 100, 120])
@pytest.mark.parametrize("n", [5, 20, 70])
def test_other_architectures(sm, dtype, n):
    device, a = Emulator(sm, check=True), normal(np, (n, n), dtype)
    hermitian = spectra.hermitian(n, dtype)[0]
    stored = put(device, a)
    assert gates.lu(a, *map(get, cholsolve.lu_factor(stored))) <= 1
    assert gates.general_solve(a, np.eye(n), get(cholsolve.inv(stored))) <= 1
    assert gates.qr(a, *map(get, cholsolve.qr(stored))) <= 1
    general = spectra.unsymmetric(n, dtype, [spectra.dense, spectra.cyclic])
    assert gates.eig(general, *map(get, cholsolve.eig(put(device, general)))) <= 1
    assert gates.eigh(hermitian, *map(get, cholsolve.eigh(put(device, hermitian)))) <= 1
