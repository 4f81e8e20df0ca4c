"""CuPy's own functions as the reference. On the stand-in they run over the host's LAPACK."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

from bench.host_library import _column_major, host_function

_DTYPES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}


def _gesvd(dtype, job_u, job_vt, m, n, a, lda, s, u, ldu, vt, ldv, *_):
    """CuPy has it write one of the factors over A."""
    at = functools.partial(_column_major, dtype)
    left, values, right = scipy.linalg.svd(at(a, m, n, lda), job_u == ord("A"))
    _column_major(values.dtype.name, s, n)[:, 0] = values
    if job_vt == ord("O"):
        vt, ldv = a, lda
    if job_u != ord("N"):
        at(u, m, left.shape[1], ldu)[...], at(vt, n, n, ldv)[...] = left, right


def _ormqr(dtype, _side, trans, m, n, k, a, lda, tau, c, ldc, *_):
    at = functools.partial(_column_major, dtype)
    ormqr = scipy.linalg.get_lapack_funcs("ormqr", dtype=np.dtype(dtype))
    factors = at(a, m, k, lda), at(tau, k)[:, 0]
    at(c, m, n, ldc)[...] = ormqr("L", "NTC"[trans], *factors, at(c, m, n, ldc), 64)[0]


_OTHERS = {"gesvd": _gesvd, "ormqr": _ormqr, "unmqr": _ormqr}
_SOLVER = "potrf potrfBatched potrs potrsBatched getrf getrs geqrf orgqr ungqr gesvd ormqr unmqr"
_BLAS = "trsm trsmBatched getrfBatched getrsBatched getriBatched"


@pytest.fixture
def vendor(cupy, standin, monkeypatch):
    """The names of the routines of cuSOLVER and cuBLAS that ran. It stays empty on a card."""
    calls = []
    if not standin:
        return calls
    from cupy_backends.cuda.libs import cublas, cusolver

    def on_host(name):
        def call(_handle, *arguments):
            cupy.cuda.runtime.deviceSynchronize()
            calls.append(name)
            if name.endswith("getrsBatched"):  # Its status is on the host.
                _column_major("int32", arguments[-2], 1)[...] = 0
            if other := _OTHERS.get(name[1:]):
                return other(_DTYPES[name[0]], *arguments)
            return host_function(name)(*arguments)

        return call

    def product(a, b):
        return cupy.asarray(a.get() @ b.get())

    names = [t + stem for t in _DTYPES for stem in f"{_SOLVER} {_BLAS}".split()]
    for module in cusolver, cublas:
        for name in (*names, "xsyevd", "xgeev"):
            for full in filter(vars(module).__contains__, (name, f"{name}_bufferSize")):
                monkeypatch.setattr(module, full, on_host(full))
    for name in "createParams", "destroyParams":
        monkeypatch.setattr(cusolver, name, lambda *_: 0)
    for name in "get_cusolver_handle", "get_cublas_handle":
        monkeypatch.setattr(cupy.cuda.device, name, lambda: 0)

    class Device:
        cusolver_handle = 0

    monkeypatch.setattr("cupy.linalg._eigenvalue.device", SimpleNamespace(Device=Device))
    monkeypatch.setattr("cupyx.cusolver.check_availability", lambda _: True)
    monkeypatch.setattr(cupy, "empty", cupy.zeros)  # The host's routines write no status.
    monkeypatch.setattr(cupy, "asfortranarray", lambda x: x.astype(x.dtype, "F", copy=False))
    for name in "dot", "matmul":
        monkeypatch.setattr(cupy, name, product)
    return calls


@pytest.fixture
def enable(cupy):
    import cholsolve.cupy

    yield cholsolve.cupy.enable
    cholsolve.cupy.disable()
