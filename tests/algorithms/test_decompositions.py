"""LU, QR and the eigensolvers, however blocks are scheduled and on other cards."""

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.measure import gates
from cholsolve.measure.inputs import normal
from tests.support import spectra
from tests.support.devices import get, put
from tests.support.paths import panel_path


@pytest.mark.emulator
@pytest.mark.parametrize("residency", [1, 2, 64])
def test_a_multi_block_panel_ends_at_any_residency_with_the_same_bits(residency):
    a, results = normal(np, (2, 70, 70), "float32"), []
    for device in Emulator(check=True, residency=residency, seed=residency), Emulator():
        with panel_path(device, "float32", "tall"):
            results.append([*cholsolve.lu_factor(put(device, a)), *cholsolve.geqrf(put(device, a))])
    for result, other in zip(*results, strict=True):
        np.testing.assert_array_equal(get(result), get(other), strict=True)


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
