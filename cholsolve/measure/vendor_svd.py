"""cuSOLVER's SVDs and least squares, set up as the calls of vendor.py are, for matrices that are
not wide. An SVD fills `u`, `s` and `v`, or without `vectors` only `s`."""

from typing import Any

import numpy as np

from cholsolve.measure import vendor
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.vendor import as_work, routine, starts
from cholsolve.vendor.bindings import DATA_TYPES

LARGEST_BATCHED = 32  # Of gesvdjBatched, whose U is always square.


def gesvdj(machine: Machine, batched: bool, a: Any, u: Any, s: Any, v: Any, vectors: bool) -> Work:
    (batch, n, m), at, options = a.shape, machine.address, machine.options("GesvdjInfo")
    name, tail = ("gesvdjBatched", (options, batch)) if batched else ("gesvdj", (options,))
    jobs = (int(vectors),) if batched else (int(vectors), int(u.shape[1] < m))
    places = [[*map(at, (a, s, u, v))]] if batched else starts(machine, a, s, u, v)
    heads = [(*jobs, m, n, x, m, values, left, m, right, n) for x, values, left, right in places]
    size = routine(machine, "cusolver", a, f"{name}_bufferSize")(*heads[0], *tail)
    space, info = machine.xp.empty(size, a.dtype), machine.xp.zeros(batch, "int32")
    calls = [(*head, at(space), size, at(info), *tail) for head in heads]
    return as_work(routine(machine, "cusolver", a, name), calls, a, u, s, v, space, info)


def gesvda(machine: Machine, _: bool, a: Any, u: Any, s: Any, v: Any, vectors: bool) -> Work:
    """Approximate, and for a reduced U. Null for its residuals spares it a synchronization."""
    (batch, n, m), at, name = a.shape, machine.address, "gesvdaStridedBatched"
    head = int(vectors), n, m, n, at(a), m, m * n, at(s), n, at(u), m, m * n, at(v), n, n * n
    size = routine(machine, "cusolver", a, f"{name}_bufferSize")(*head, batch)
    space, info = machine.xp.empty(size, a.dtype), machine.xp.zeros(batch, "int32")
    call = *head, at(space), size, at(info), 0, batch
    return as_work(routine(machine, "cusolver", a, name), [call], a, u, s, v, space, info)


def gesvd(machine: Machine, _: bool, a: Any, u: Any, s: Any, v: Any, vectors: bool) -> Work:
    """It alone leaves V^H in `v`."""
    (n, m), at = a.shape[1:], machine.address
    job = ord("N" if not vectors else "S" if u.shape[1] < m else "A")
    size = routine(machine, "cusolver", a, "gesvd_bufferSize")(m, n)
    space, info = machine.xp.empty(size, a.dtype), machine.xp.zeros(1, "int32")
    calls = [
        (job, job, m, n, x, m, values, left, m, right, n, at(space), size, 0, at(info))
        for x, values, left, right in starts(machine, a, s, u, v)
    ]
    return as_work(routine(machine, "cusolver", a, "gesvd"), calls, a, u, s, v, space, info)


def xgesvdp(machine: Machine, _: bool, a: Any, u: Any, s: Any, v: Any, vectors: bool) -> Work:
    """By the polar decomposition."""
    (n, m), kind, real = a.shape[1:], DATA_TYPES[a.dtype.char], DATA_TYPES[s.dtype.char]
    first = machine.options("Params"), int(vectors), int(u.shape[1] < m), m, n
    heads = [
        (*first, kind, x, m, real, values, kind, left, m, kind, right, n, kind)
        for x, values, left, right in starts(machine, a, s, u, v)
    ]
    space, alive = vendor.workspaces(machine, *vendor.workspace_sizes(machine, "Xgesvdp", heads[0]))
    info, error = machine.xp.zeros(1, "int32"), np.zeros(1)
    calls = [(*head, *space, machine.address(info), error.ctypes.data) for head in heads]
    return as_work(machine.vendor("cusolver", "Xgesvdp"), calls, a, u, s, v, alive, info, error)


def gels(machine: Machine, batched: bool, joined: Any, n: int) -> Work:
    """Of [A B], where A has n columns. X replaces the top of B."""
    (batch, width, m), at, xp = joined.shape, machine.address, machine.xp
    pairs, k = starts(machine, joined, joined[:, n:]), width - n
    if batched:
        tables, on_host = xp.asarray(np.array(pairs).T.copy()), np.zeros(1, "int32")
        info, matrices = xp.zeros(batch, "int32"), (at(tables[0]), m, at(tables[1]), m)
        call = vendor.PLAIN, m, n, k, *matrices, on_host.ctypes.data, at(info), batch
        function = routine(machine, "cublas", joined, "gels", True)
        return as_work(function, [call], joined, tables, on_host, info)
    # The QR of [A B] has R, and Q^H B beside it.
    tau, one = xp.empty((batch, min(m, width)), joined.dtype), np.ones(1, joined.dtype)
    head = vendor.LEFT, vendor.UPPER, vendor.PLAIN, 0, n, k, one.ctypes.data
    calls = [(*head, r, m, b, m) for r, b in pairs]
    solve = as_work(routine(machine, "cublas", joined, "trsm"), calls, one)
    return vendor.in_turn(vendor.geqrf(machine, False, joined, tau), solve)
