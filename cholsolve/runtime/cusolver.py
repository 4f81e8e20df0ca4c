"""cuSOLVER's eigensolvers on a stack of CuPy matrices, as `Device.syev` and `Device.geev`.

`cupy.linalg` would not do. Its batched `eigh` is Jacobi, which is slow at large orders, and its
batched `eig` reports the failure of only the last matrix.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import cupyx
import numpy as np

from cholsolve.errors import LinAlgError
from cholsolve.runtime.foreign import DATA_TYPES, SYEV_BATCHED, through_ctypes

_UPPER = 1


@contextmanager
def _solving(count: int) -> Iterator[tuple[Any, tuple[int, int], int]]:
    """CuPy's bindings, a call's first two arguments, and the address of `count` status codes.

    Ends by waiting for those, so a workspace on the host may be freed afterwards.
    """
    from cupy_backends.cuda.libs import cusolver  # Loads the library, which only this needs.

    handle, info = cupy.cuda.device.get_cusolver_handle(), cupy.zeros(count, np.int32)
    cusolver.setStream(handle, cupy.cuda.get_current_stream().ptr)
    options = cusolver.createParams()
    try:
        yield cusolver, (handle, options), info.data.ptr
        if info.get().any():
            raise LinAlgError("cuSOLVER did not converge")
    finally:
        cusolver.destroyParams(options)


def _workspaces(on_device: int, on_host: int) -> tuple[tuple[int, ...], object]:
    """The four arguments, and what must stay alive."""
    spaces = cupy.empty(on_device, np.uint8), cupyx.empty_pinned(on_host, np.uint8)
    return (spaces[0].data.ptr, on_device, spaces[1].ctypes.data, on_host), spaces


def syev(a: Any, vectors: bool) -> list[Any]:
    # The library is column-major, so it sees the upper triangle of conj(A).
    a, (count, n) = cupy.ascontiguousarray(a), a.shape[:2]
    w, sizes = cupy.empty((count, n), a.real.dtype), (ctypes.c_size_t(), ctypes.c_size_t())
    kind, real = DATA_TYPES[a.dtype.char], DATA_TYPES[w.dtype.char]
    query, solve = (through_ctypes("cusolver", *entry) for entry in SYEV_BATCHED.items())
    with _solving(count) as (_, first, info):
        head = *first, int(vectors), _UPPER, n, kind, a.data.ptr, n, real, w.data.ptr, kind
        query(*head, *map(ctypes.addressof, sizes), count)
        space, _alive = _workspaces(*(size.value for size in sizes))
        solve(*head, *space, info, count)
    return [w, a.swapaxes(1, 2).conj()] if vectors else [w]


def geev(a: Any, vectors: bool) -> list[Any]:
    a, (count, n) = a.swapaxes(1, 2).copy(order="C"), a.shape[:2]
    w, rows = cupy.empty((count, n), a.dtype.char.upper()), cupy.empty_like(a)
    kind, values = DATA_TYPES[a.dtype.char], DATA_TYPES[w.dtype.char]
    with _solving(count) as (cusolver, first, info):

        def head(at: int) -> tuple[int, ...]:
            problem = 0, int(vectors), n, kind, a[at].data.ptr, n, values, w[at].data.ptr
            return *first, *problem, *(kind, rows[at].data.ptr, n) * 2, kind

        space, _alive = _workspaces(*cusolver.xgeev_bufferSize(*head(0)))
        for at in range(count):
            cusolver.xgeev(*head(at), *space, info + 4 * at)
    if not vectors:
        return [w]
    if a.dtype.kind == "f":  # A conjugate pair shares a real and an imaginary part, in that order.
        sign, before, after = w.imag[..., None], cupy.roll(rows, 1, 1), cupy.roll(rows, -1, 1)
        rows = cupy.where(sign < 0, before - 1j * rows, rows + 1j * cupy.where(sign > 0, after, 0))
    return [w, rows.swapaxes(1, 2)]
