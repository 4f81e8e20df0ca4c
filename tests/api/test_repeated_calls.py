"""A repeated call on device arrays skips its checks, and must behave as if it had made them."""

import numpy as np
import pytest

import cholsolve
from cholsolve.dispatch import call
from tests.support.devices import get, index, put, synchronize, using

A, L = np.array([[4.0, 2], [2, 10]]), np.array([[2.0, 0], [1, 3]])


def test_a_repeated_call_reads_its_own_arrays_and_fails_alone(device, monkeypatch):
    first = cholsolve.cholesky(put(device, A))
    monkeypatch.setattr(call.Call, "__init__", lambda *_, **__: pytest.fail("was checked again"))
    second = cholsolve.cholesky(put(device, 4 * A))
    with pytest.raises(cholsolve.NotPositiveDefiniteError, match="pivot 1"):
        cholsolve.cholesky(put(device, -A))
    assert np.array_equal([get(first), get(second)], [L, 2 * L])


def test_options_that_are_equal_as_keys_are_told_apart(device):
    a = put(device, np.eye(2))
    for _ in range(2):
        results = [get(cholsolve.gemm(a, a, alpha=alpha)) for alpha in (1, 1.0, 1 + 0j, 2.0)]
        assert [(x.dtype.kind, x[0, 0]) for x in results] == [
            *zip("ffcf", (1, 1, 1, 2), strict=True)
        ]


def test_an_operand_is_not_mistaken_for_out(device):
    a, b = put(device, L), put(device, A)
    cholsolve.cho_solve(a, b)
    for _ in range(2):
        with pytest.raises(TypeError, match="missing"):
            cholsolve.cho_solve(a, out=b)


def test_overlap_is_checked_every_time(device):
    whole = put(device, np.tile(A, (3, 2)))
    a, apart, overlapping = (index(whole, (slice(i, i + 2), slice(2))) for i in (0, 4, 1))
    cholsolve.cholesky(a, out=apart)
    with pytest.raises(ValueError, match="out overlaps a"):
        cholsolve.cholesky(a, out=overlapping)
    assert np.array_equal(get(cholsolve.cholesky(a, out=a)), L)


def test_capture_is_checked_every_time(device):
    cholsolve.cholesky(a := put(device, A))
    synchronize(device)
    with using(device, stream := device.new_stream()):
        stream.begin_capture()
        with pytest.raises(ValueError, match="pass check=False"):
            cholsolve.cholesky(a)
        stream.end_capture()


def test_functions_of_several_steps_take_them_every_time(device):
    for a, expected in (A, 0), (np.ones((2, 2)), 1e-10):
        assert get(cholsolve.cholesky_jitter(put(device, a)).jitter) == expected
