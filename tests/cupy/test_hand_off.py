"""The eigensolvers' hand-off on a card, and with the host's LAPACK in place of cuSOLVER."""

import ctypes

import numpy as np
import pytest

import cholsolve
from cholsolve.algorithms import eig, eigh
from cholsolve.measure import gates
from cholsolve.measure.host_library import host_function
from tests.support import families, spectra


@pytest.fixture(autouse=True)
def every_order_is_handed_off(monkeypatch):
    for module in eig, eigh:
        monkeypatch.setattr(module, "LARGEST_ORDER", 1)


@pytest.fixture
def calls(cupy, driver, monkeypatch):
    """The name of each routine that is run. It fails the matrices that start with 7."""
    from cupy_backends.cuda.libs import cusolver

    def on_host(name, parameters=None):
        def call(handle, *arguments):
            assert all(type(x) is int for x in arguments)
            assert parameters is None or len(parameters) == len(arguments)
            if name == "xgeev" and ctypes.c_double.from_address(arguments[5]).value == 7:
                ctypes.c_int.from_address(arguments[-1]).value = 1
            calls.extend([name] * ("bufferSize" not in name))
            return host_function(name)(*arguments)

        return call

    calls = []
    monkeypatch.setattr(cupy.cuda.device, "get_cusolver_handle", lambda: 0)
    monkeypatch.setattr("cupyx.empty_pinned", np.empty)
    monkeypatch.setattr("cholsolve.runtime.cusolver.through_ctypes", lambda _, *f: on_host(*f))
    for name in "setStream", "createParams", "destroyParams":
        monkeypatch.setattr(cusolver, name, lambda *_: 0)
    for name in "xgeev", "xgeev_bufferSize":
        monkeypatch.setattr(cusolver, name, on_host(name))
    return calls


def check(cupy, place, dtype):
    a = spectra.hermitian(5, dtype, [spectra.indefinite, spectra.zero, spectra.wilkinson])
    general = spectra.unsymmetric(5, dtype, [spectra.dense, spectra.zero, spectra.wilkinson])
    assert np.linalg.eigvals(general[0]).imag.any()
    a[1, 0, 0] = general[1, 0, 0] = np.nan
    stored = families.only_triangle(a, upper=True)
    for name, gate, whole, arguments in (
        ("eigh", gates.eigh, a, (place(stored), "U")),
        ("eig", gates.eig, general, (place(general),)),
    ):
        found = getattr(cholsolve, name)(*arguments, check=False)
        assert all(type(x) is type(arguments[0]) for x in found)
        w, v = map(cupy.asnumpy, found)
        assert gate(whole[::2], w[::2], v[::2]) <= 1
        assert np.isnan(w[1]).all()
        assert np.isnan(v[1]).all()
    assert gates.eigvalsh(a[0], cupy.asnumpy(cholsolve.eigvalsh(place(a[0])))) <= 1


def test_the_hand_off_to_cusolver(cupy, dtype):
    check(cupy, cupy.asarray, dtype)


def test_a_chunk_is_one_call_and_eig_loops(cupy, calls):
    check(cupy, cupy.asarray, "complex128")
    assert calls == ["XsyevBatched", *["xgeev"] * 3, "XsyevBatched"]
    check(cupy, np.asarray, "float64")


def test_a_failure_before_the_last_matrix_is_seen(cupy, calls):
    a = cupy.asarray([np.diag([7.0, 1]), np.diag([2.0, 1])])
    w = cholsolve.eigvals(a, check=False).get()
    assert np.isnan(w[0]).all()
    assert w[1].tolist() == [2, 1]
