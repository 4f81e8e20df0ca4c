"""With check=True the host reads one word, and fetches `info` only if a matrix has set that."""

from unittest import mock

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.runtime import Grid, Kernel, Plan
from cholsolve.runtime.executor import LaunchError
from cholsolve.runtime.view import dense
from tests.support.devices import put

CHUNK = 65536


def identities(count):
    return np.tile(np.eye(2, dtype="float32"), (count, 1, 1))


def test_info_is_fetched_only_after_a_failure(device):
    values = identities(70)
    good = put(device, values)
    values[66] = -1
    with mock.patch.object(device, "download", wraps=device.download) as download:
        cholsolve.cholesky(good)
        assert download.call_count == 0
        with pytest.raises(cholsolve.NotPositiveDefiniteError, match=r"index 66 .*1 of 70"):
            cholsolve.cholesky(put(device, values))
        cholsolve.cholesky(good)  # The word does not stay set.
    assert download.call_count == 1


@pytest.mark.parametrize("bad", [0, CHUNK])
def test_a_failure_in_any_chunk_is_seen(device, bad):
    values = identities(CHUNK + 1)[:, :1, :1]
    values[bad] = 0
    with pytest.raises(cholsolve.NotPositiveDefiniteError, match=f"index {bad} "):
        cholsolve.cholesky(put(device, values))


def test_a_kernel_cannot_write_the_status_and_leave_the_word_alone():
    plan, info = Plan(2), dense(0, np.dtype(np.int32), (1, 1, 1))
    plan.failure_words[info.slot] = 1
    plan.main.launch(Kernel("fp16_probe"), Grid(1), info)
    with pytest.raises(LaunchError, match="must take the call's status as an Info"):
        Emulator().executable(plan)
