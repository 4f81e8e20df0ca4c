"""Each hardware primitive against NumPy and the emulator's model. On a GPU, run these first.

Tests that need the emulator built have "emulators" in their names, so that they can be put off.
"""

import numpy as np
import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.measure.check.probes import PROBES, fragment_layouts, mma
from cholsolve.measure.check.tensor_core import PUBLISHED
from cholsolve.tuning.table import DTYPES
from tests.support.mma_operands import of_every_size, positive


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: f"{probe.name}, {probe.dtype}")
def test_probe(device, probe):
    if device.sm < probe.oldest_sm:
        pytest.skip(f"not before sm_{probe.oldest_sm}")
    assert probe.dtype in DTYPES  # Or `check` has no column to report it in.
    assert probe.passes(device)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_the_emulators_fragment_layouts(dtype):
    for runner in Emulator(80), Emulator(90):
        assert fragment_layouts(runner, dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_sums_are_the_emulators_for_this_architecture(device, dtype):
    if device.sm not in PUBLISHED:
        pytest.skip(f"no model of sm_{device.sm}'s TF32 and FP16 mma is published")
    model = Emulator(device.sm)
    for operands in (*positive(dtype), *of_every_size(dtype)):
        np.testing.assert_array_equal(mma(device, *operands), mma(model, *operands))
