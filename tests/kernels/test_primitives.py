"""Each hardware primitive against NumPy and the emulator's model. On a GPU, run these first.

Tests that need the emulator built have "emulators" in their names, so that they can be put off.
"""

import numpy as np
import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.measure.check.probes import PROBES, fragment_layouts, mma
from cholsolve.tuning.table import DTYPES


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: f"{probe.name}, {probe.dtype}")
def test_probe(device, probe):
    if device.sm < probe.oldest_sm:
        pytest.skip(f"not before sm_{probe.oldest_sm}")
    assert probe.dtype in DTYPES  # Or `check` has no column to report it in.
    assert probe.passes(device, probe.dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_emulators_fragment_layouts(dtype):
    for runner in Emulator(80), Emulator(90):
        assert fragment_layouts(runner, dtype)


@pytest.mark.parametrize(("dtype", "k"), [("float16", 16), ("float32", 8)])
def test_sums_are_within_the_emulators_pessimism(device, dtype, k):
    if device.sm < 80:
        pytest.skip("no mma before sm_80")
    random = np.random.default_rng(0)
    errors = {runner: [] for runner in (device, Emulator())}
    for _ in range(20):
        a, b = (random.uniform(1, 2, s).astype("f2").astype(dtype) for s in ((16, k), (k, 8)))
        c = random.uniform(1, 100, (16, 8)).astype("f4")
        exact = a.astype(float) @ b + c
        for runner, seen in errors.items():
            seen.append((mma(runner, a, b, c) - exact) / exact)
    ours, model = np.array(errors[device]), np.array([*errors.values()][-1])
    assert model.max() <= 0 > model.mean()  # It truncates.
    assert np.abs(ours).mean() <= 1.25 * np.abs(model).mean()
