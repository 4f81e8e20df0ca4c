"""What all four eigensolvers share: failures, and the hand-off of large orders."""

import pickle

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.launches import eig, eigh
from cholsolve.measure import gates
from cholsolve.vendor import hand_off
from tests.support import families, spectra
from tests.support.devices import get, put, using
from tests.support.paths import forcing

# An order for each kernel; the last is handed off.
ORDERS = {"eigh": (3, 20, 35, 129), "eig": (3, 10, 33, 129)}
ORDERS |= {"eigvalsh": (3, 11, 35, 129), "eigvals": ORDERS["eig"]}
CASES = [(name, n) for name, orders in ORDERS.items() for n in orders]


@pytest.fixture(autouse=True)
def one_limit_for_all(hand_off_above):
    hand_off_above(128, "eigh")


def results(name, *arguments, **options):
    result = getattr(cholsolve, name)(*arguments, **options)
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.parametrize(("name", "n"), CASES)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_nan_and_inf_fail_their_matrix_alone(unchecked, device, dtype, name, n):
    device = device if n < 100 else unchecked
    a = np.repeat(spectra.hermitian(n, dtype, [spectra.wilkinson]), 4, axis=0).reshape(2, 2, n, n)
    a[0, 1, -1, 0] = complex(0, np.nan) if "complex" in dtype else np.nan
    a[1, 0, -1, -1] = -np.inf
    stored = put(device, a)
    for result in map(get, results(name, stored, check=False)):
        assert np.isnan(result[[0, 1], [1, 0]]).all()
        assert np.isfinite(result[0, 0]).all()
        assert np.array_equal(result[0, 0], result[1, 1])
    with pytest.raises(np.linalg.LinAlgError, match=r"index \(0, 1\) holds NaN.* 2 of 4") as bad:
        results(name, stored)
    assert pickle.loads(pickle.dumps(bad.value)).info.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("name", "n"), [("eigh", 4), ("eigh", 5), ("eigh", 35), ("eig", 3), ("eigvals", 33)]
)
def test_a_matrix_that_runs_out_of_steps_fails_alone(device, monkeypatch, name, n):
    monkeypatch.setattr(eigh, "JACOBI_SWEEPS", 1)
    monkeypatch.setattr(eig, "QR_STEPS_PER_ROW", 0)
    a = spectra.hermitian(n, "float64", [spectra.identity, spectra.indefinite])
    with forcing(device, "float64"):  # A table of its own keeps these plans from other tests.
        with pytest.raises(np.linalg.LinAlgError, match=r"index 1 .*did not converge; 1 of 2"):
            results(name, a)
        found = results(name, a, check=False)
    assert (found[0][0] == 1).all()
    assert all(np.isnan(result[1]).all() for result in found)


@pytest.mark.parametrize("name", ORDERS)
def test_a_diagonal_matrix_is_exact(name):
    assert results(name, np.diag([1, 2, 3]))[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("where", ["host", "device"])
def test_a_handed_off_matrix_keeps_the_contract(unchecked, ranges, dtype, where):
    def run(name, a, *arguments):
        found = results(name, a if where == "host" else put(unchecked, a, "misaligned"), *arguments)
        assert all((type(x) is np.ndarray) == (where == "host") for x in found)
        assert all(x.strides[-1] == x.dtype.itemsize for x in found)
        return [x if where == "host" else get(x) for x in found]

    a = spectra.hermitian(129, dtype, [spectra.indefinite])[0]
    stored = families.only_triangle(a, upper=True)
    w, v = run("eigh", stored, "U")
    assert (w.dtype, v.dtype) == (a.real.dtype, a.dtype)
    assert gates.eigh(a, w, v) <= 1
    np.testing.assert_allclose(run("eigvalsh", stored, "U")[0], w, 0, 1e4 * np.finfo(dtype).eps)

    for a in spectra.unsymmetric(129, dtype, [spectra.dense, spectra.wilkinson]):
        w, v = run("eig", a)
        assert w.dtype == v.dtype == run("eigvals", a)[0].dtype == np.result_type(a, "complex64")
        assert gates.eig(a, w, v) <= 1
    assert {"eigh/hand-off", "eigvals/hand-off"} <= set(ranges)


def test_1138_bus_is_handed_off(unchecked, real_matrix):
    w = get(cholsolve.eigvalsh(put(unchecked, real_matrix("1138_bus"))))
    assert np.log(w).sum() == pytest.approx(4240.82118450, abs=1e-6)


@pytest.mark.emulator
def test_the_librarys_failure_is_one_matrixs(monkeypatch):
    def eigvals(a):
        if (a[:, 0, 0] == 3).any():
            raise np.linalg.LinAlgError("Eigenvalues did not converge")
        return a.diagonal(0, 1, 2)

    monkeypatch.setattr(np.linalg, "eigvals", eigvals)
    a = put(Emulator(), np.array([1, np.nan, 2, 3, 4])[:, None, None] * np.eye(129))
    w = get(cholsolve.eigvals(a, check=False))
    assert np.array_equal(w.T, [[1, np.nan, 2, np.nan, 4]] * 129, equal_nan=True)
    with pytest.raises(np.linalg.LinAlgError, match=r"index 1 .* 2 of 5"):
        cholsolve.eigvals(a)


@pytest.mark.emulator
@pytest.mark.parametrize(("limit", "chunks"), [(hand_off.CHUNK_BYTES, [5]), (2**18, [2, 3])])
def test_a_hand_off_is_one_call_for_each_chunk(monkeypatch, limit, chunks):
    def eigvalsh(a):
        calls.append(len(a))
        return a.diagonal(0, 1, 2)

    calls, values = [], np.array([1, 2, np.nan, 4, 5], "float32")
    monkeypatch.setattr(np.linalg, "eigvalsh", eigvalsh)
    monkeypatch.setattr(hand_off, "CHUNK_BYTES", limit)
    a = put(Emulator(), values[:, None, None] * np.eye(129, dtype="float32"))
    assert np.array_equal(get(cholsolve.eigvalsh(a, check=False))[:, 0], values, equal_nan=True)
    assert sorted(calls) == chunks


@pytest.mark.emulator
@pytest.mark.parametrize("layout", [None, "reversed", "batch last", "misaligned"])
@pytest.mark.parametrize("most", [1, 2, 4, 7, 13])
def test_chunks_cover_a_batch_of_any_shape_and_layout(monkeypatch, hand_off_above, layout, most):
    def eigvalsh(a):
        calls.append(len(a))
        return a.diagonal(0, 1, 2)

    calls, values = [], np.arange(18).reshape(3, 1, 2, 3)
    monkeypatch.setattr(np.linalg, "eigvalsh", eigvalsh)
    hand_off_above(1, "eigh")
    monkeypatch.setattr(hand_off, "CHUNK_BYTES", most * 32)
    a = values[..., None, None] * np.diag([1.0, 2])
    w = get(cholsolve.eigvalsh(put(Emulator(), a, layout))) if layout else cholsolve.eigvalsh(a)
    assert np.array_equal(w, values[..., None] * [1, 2])
    assert calls == {1: [1] * 18, 2: [2, 1] * 6, 4: [3] * 6, 7: [6] * 3, 13: [12, 6]}[most]


@pytest.mark.emulator
def test_chunks_of_pencils_broadcast_and_keep_their_failures(monkeypatch, hand_off_above):
    hand_off_above(1, "eigh")
    monkeypatch.setattr(hand_off, "CHUNK_BYTES", 2 * 2 * 32)
    i, j = np.array([1.0, 2])[:, None], np.array([1.0, 4, -1])
    device = Emulator()
    a, b = (put(device, k[..., None, None] * np.eye(2)) for k in (i, j))
    w = get(cholsolve.eigvalsh(a, b=b, check=False))
    assert np.array_equal(w[..., 0], [[1, 0.25, np.nan], [2, 0.5, np.nan]], equal_nan=True)
    with pytest.raises(cholsolve.NotPositiveDefiniteError, match=r"index \(0, 2\).* 2 of 6"):
        cholsolve.eigh(a, b=b)


def test_a_hand_off_is_refused_during_capture_without_spoiling_it(device):
    small, large = put(device, np.diag([2.0, 1])), put(device, np.eye(129))
    get(cholsolve.eigvalsh(small))
    with using(device, stream := device.new_stream()):
        stream.begin_capture()
        with pytest.raises(ValueError, match="order 129 is handed to CuPy"):
            cholsolve.eig(large, check=False)
        w = cholsolve.eigvalsh(small, check=False)
        stream.end_capture().launch(stream)
        assert get(w).tolist() == [1, 2]


@pytest.mark.parametrize("name", ["eigh", "eigvalsh"])
def test_a_bad_uplo(name):
    with pytest.raises(ValueError, match="UPLO must be 'L' or 'U', not 'lower'"):
        results(name, np.eye(2), "lower")
