"""Bad input gets a message that names the cause, and nothing is lost."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import cholsolve
from cholsolve import LinAlgError, cholesky, gemm, solve_triangular
from cholsolve.dispatch.overlap import overlaps, overlaps_itself
from cholsolve.emulator.device import Emulator
from tests.support.devices import alias, get, index, put

EYE = np.eye(3)


def solve(a, b, **options):
    return solve_triangular(a, b, upper=False, **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cholesky(4.0), LinAlgError, "two dimensions"),
        (lambda: cholesky(EYE.astype("g")), TypeError, r"astype\('float64'\)"),
        (lambda: cholesky(EYE.astype("G")), TypeError, r"astype\('complex128'\)"),
        (lambda: cholesky([["a"]]), TypeError, "a has dtype <U1"),
        (lambda: cholesky(None), TypeError, "a has dtype object"),
        (lambda: solve(EYE, np.ones(4)), ValueError, r"\(3, 3\).*\(4,\).*3 entries"),
        (lambda: solve(EYE, np.ones((5, 3))), ValueError, r"3 rows.*b\[\.\.\., None\]"),
        (lambda: solve(EYE, EYE, trans=1), ValueError, "trans must be"),
        (lambda: solve_triangular(EYE, EYE), TypeError, "upper"),
        (lambda: gemm(EYE, EYE, trans_b="H"), ValueError, "trans_b must be"),
        (lambda: gemm(EYE, EYE, beta=1), ValueError, "out must be given"),
        (lambda: gemm(EYE, EYE, alpha=EYE), TypeError, "alpha must be a number"),
        (lambda: cholesky(EYE, out=EYE.tolist()), TypeError, "out must be"),
        (lambda: cholesky(EYE, out=np.broadcast_to(EYE + 0, (3, 3))), ValueError, "read-only"),
        (lambda: solve(EYE, np.broadcast_to(1.0, (3, 2**30 + 1))), ValueError, "limited to"),
    ],
)
def test_messages(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("where", ["host", "device"])
def test_a_bad_out_is_refused_before_anything_is_written(device, where):
    values = np.arange(36.0).reshape(6, 6) + 50 * np.eye(6)
    whole = values.copy() if where == "host" else put(device, values)

    def part(*key):
        return whole[key] if where == "host" else index(whole, key)

    def restrided(shape, dtype, strides):
        if where == "host":
            return np.ndarray(shape, dtype, whole, 192, strides)
        return alias(whole, shape, np.dtype(dtype), 192, strides)

    a, shifted = part(slice(3), slice(3)), part(slice(1, 4), slice(1, 4))
    beside = part(slice(3), slice(3, None))
    for call, error, message in [
        (lambda: cholesky(a, out=shifted), ValueError, "out overlaps a"),
        (lambda: cholesky(a, out=part(slice(2, None, -1), slice(3))), ValueError, "overlaps a"),
        (lambda: cholesky(a, out=part(slice(3, 5), slice(3))), ValueError, r"\(2, 3\).*\(3, 3\)"),
        (lambda: cholesky(a, out=restrided((3, 3), "f4", (12, 4))), TypeError, "float32.*float64"),
        (lambda: cholesky(a, out=restrided((3, 3), "f8", (8, 8))), ValueError, "overlaps itself"),
        (lambda: solve(a, beside, out=a), ValueError, "overlaps a"),
        (lambda: solve(a, a, out=a), ValueError, "overlaps a"),
        (lambda: gemm(a, beside, out=beside), ValueError, "overlaps b"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert np.array_equal(whole if where == "host" else get(whole), values)

    # Interleaved in memory, but with no element in common.
    cholesky(a, out=beside)
    after = whole if where == "host" else get(whole)
    np.testing.assert_allclose(after[:3, 3:], np.linalg.cholesky(values[:3, :3]))


axes = st.lists(st.tuples(st.integers(0, 4), st.integers(-9, 9)), min_size=1, max_size=3)


@settings(max_examples=400)
@given(axes, axes, st.integers(-9, 9))
def test_overlap_agrees_with_counting_elements(first, second, shift):
    numbers = np.arange(400)
    x, y = (
        as_strided(numbers[200 + at :], [n for n, _ in view], [8 * s for _, s in view])
        for view, at in ((first, 0), (second, shift))
    )
    assert overlaps(x, y) == bool(set(x.flat) & set(y.flat))
    assert overlaps_itself(x) == (len(set(x.flat)) < x.size)


def test_arrays_in_two_places(device):
    with pytest.raises(ValueError, match=r"one device.* b on the host"):
        gemm(put(device, EYE), EYE)
    with pytest.raises(ValueError, match=r"one device.* b on emulator \(sm_75\)"):
        gemm(put(device, EYE), put(Emulator(75), EYE))
    with pytest.raises(ValueError, match=r"one device.* out on the host"):
        cholesky(put(device, EYE), out=EYE.copy())


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("f4", "f4", "f4"),
        ("f4", "f8", "f8"),
        ("f4", "c8", "c8"),
        ("f8", "c8", "c16"),
        ("i1", "f4", "f4"),
        ("i8", "f4", "f8"),
    ],
)
def test_promotion(device, a, b, result):
    x = get(solve(put(device, (2 * EYE).astype(a)), put(device, EYE.astype(b))))
    assert x.dtype == result
    assert np.array_equal(x, EYE / 2)


def test_the_emulator_refuses_hours_of_work_at_once(monkeypatch):
    monkeypatch.setenv("CHOLSOLVE_DEVICE", "emulator")
    with pytest.raises(ValueError, match="would take the emulator hours"):
        cholesky(np.broadcast_to(1.0, (10**6, 10**6)))


def test_running_out_of_memory_leaves_an_overwritten_input_whole(device, monkeypatch):
    values = 4 * np.eye(200)
    a = put(device, values)

    def refuse(shape, dtype):
        raise MemoryError

    monkeypatch.setattr(device, "empty", refuse)
    with pytest.raises(MemoryError):
        cholesky(a, out=a, check=False)
    assert np.array_equal(get(a), values)


def test_public_names():
    assert cholsolve.LinAlgError is np.linalg.LinAlgError
    assert cholsolve.cholesky_ex(EYE)._fields == ("factor", "info")
    assert all(hasattr(cholsolve, name) for name in cholsolve.__all__)
