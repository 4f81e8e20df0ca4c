"""cuSOLVER's eigensolvers, set up as the calls of vendor.py are. Each returns its work, and
the arrays in which that leaves its results."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.vendor import (
    LEFT,
    RIGHT,
    as_work,
    in_turn,
    looped_64,
    potrf,
    routine,
    starts,
    trsm,
    workspace_sizes,
    workspaces,
)
from cholsolve.vendor.bindings import DATA_TYPES, batch_parts

NO_VECTORS, VECTORS = 0, 1
_A_V_IS_W_B_V = 1  # cusolverEigType_t

_Around = tuple[tuple[int, ...], tuple[int, ...]]  # The arguments before the workspace, and last.


def syevj_batched(machine: Machine, a: Any, fill: int, vectors: int = VECTORS) -> tuple[Work, Any]:
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    name = "heevjBatched" if a.dtype.kind == "c" else "syevjBatched"
    w, info = xp.empty((batch, n), a.real.dtype), xp.zeros(batch, "int32")
    head, tail = (vectors, fill, n, at(a), n, at(w)), (machine.options("SyevjInfo"), batch)
    size = routine(machine, "cusolver", a, f"{name}_bufferSize")(*head, *tail)
    space = xp.empty(size, a.dtype)
    call = *head, at(space), size, at(info), *tail
    return as_work(routine(machine, "cusolver", a, name), [call], a, w, space, info), w


def _in_parts(
    machine: Machine, name: str, count: int, arguments: Callable[[int, int], _Around], *alive: Any
) -> Work:
    """In as few calls as leave half of the free memory. `arguments(first, batch)` are a call's."""

    def sizes(batch: int) -> list[int]:
        head, tail = arguments(0, batch)
        return workspace_sizes(machine, name, head, *tail)

    parts, largest = batch_parts(count, sizes, machine.free_memory() // 2)
    (space, spaces), info = workspaces(machine, *largest), machine.xp.zeros(count, "int32")
    calls = []
    for first, batch in parts:
        head, tail = arguments(first, batch)
        calls.append((*head, *space, machine.address(info[first:]), *tail))
    return as_work(machine.vendor("cusolver", name), calls, spaces, info, alive)


def xsyev_batched(machine: Machine, a: Any, fill: int, vectors: int = VECTORS) -> tuple[Work, Any]:
    (count, n), at = a.shape[:2], machine.address
    w, options = machine.xp.empty((count, n), a.real.dtype), machine.options("Params")
    kind, real = DATA_TYPES[a.dtype.char], DATA_TYPES[w.dtype.char]

    def arguments(first: int, batch: int) -> _Around:
        arrays = kind, at(a[first:]), n, real, at(w[first:])
        return (options, vectors, fill, n, *arrays, kind), (batch,)

    return _in_parts(machine, "XsyevBatched", count, arguments, a, w), w


def xsyevd(machine: Machine, a: Any, fill: int, vectors: int = VECTORS) -> tuple[Work, Any]:
    (batch, n), xp = a.shape[:2], machine.xp
    w, info = xp.empty((batch, n), a.real.dtype), xp.zeros(1, "int32")
    kind, real = DATA_TYPES[a.dtype.char], DATA_TYPES[w.dtype.char]
    first = machine.options("Params"), vectors, fill, n
    heads = [(*first, kind, m, n, real, values, kind) for m, values in starts(machine, a, w)]
    space, alive = workspaces(machine, *machine.vendor("cusolver", "xsyevd_bufferSize")(*heads[0]))
    calls = [(*head, *space, machine.address(info)) for head in heads]
    return as_work(machine.vendor("cusolver", "xsyevd"), calls, a, w, alive, info), w


def sygvd(machine: Machine, a: Any, b: Any, fill: int, vectors: int = VECTORS) -> tuple[Work, Any]:
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    name, size = "hegvd" if a.dtype.kind == "c" else "sygvd", ctypes.c_int()
    w, info = xp.empty((batch, n), a.real.dtype), xp.zeros(1, "int32")
    first = _A_V_IS_W_B_V, vectors, fill, n
    heads = [(*first, x, n, y, n, values) for x, y, values in starts(machine, a, b, w)]
    routine(machine, "cusolver", a, f"{name}_bufferSize")(*heads[0], ctypes.addressof(size))
    space = xp.empty(size.value, a.dtype)
    calls = [(*head, at(space), size.value, at(info)) for head in heads]
    return as_work(routine(machine, "cusolver", a, name), calls, a, b, w, space, info), w


def xsygvd(machine: Machine, a: Any, b: Any, fill: int, vectors: int = VECTORS) -> tuple[Work, Any]:
    n, w = a.shape[1], machine.xp.empty(a.shape[:2], a.real.dtype)
    kind, real = DATA_TYPES[a.dtype.char], DATA_TYPES[w.dtype.char]
    first = machine.options("Params"), _A_V_IS_W_B_V, vectors, fill, n
    heads = [
        (*first, kind, x, n, kind, y, n, real, values, kind)
        for x, y, values in starts(machine, a, b, w)
    ]
    return looped_64(machine, "Xsygvd", heads, a, b, w), w


def xsygv_strided_batched(
    machine: Machine, a: Any, b: Any, fill: int, vectors: int = VECTORS
) -> tuple[Work, Any]:
    (count, n), at = a.shape[:2], machine.address
    w = machine.xp.empty((count, n), a.real.dtype)
    kind, real = DATA_TYPES[a.dtype.char], DATA_TYPES[w.dtype.char]
    problem = machine.options("Params"), _A_V_IS_W_B_V, vectors, fill, n

    def arguments(first: int, batch: int) -> _Around:
        left, right = ((kind, at(x[first:]), n, n * n) for x in (a, b))
        return (*problem, *left, *right, real, at(w[first:]), n, kind, batch), ()

    return _in_parts(machine, "XsygvStridedBatched", count, arguments, a, b, w), w


def reduced_in_batches(
    machine: Machine, a: Any, b: Any, fill: int, vectors: int = VECTORS
) -> tuple[Work, Any]:
    """The steps of sygvd, each batched."""
    solve = partial(trsm, machine, True, b, a, fill=fill)
    decompose, w = xsyev_batched(machine, a, fill, vectors)
    steps = potrf(machine, True, b, fill=fill), solve(side=LEFT), solve(side=RIGHT), decompose
    return in_turn(*steps, *[solve(side=LEFT, adjoint=True)] * vectors), w


def xgeev(machine: Machine, a: Any, vectors: int = VECTORS) -> tuple[Work, Any, Any]:
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    w, v = xp.empty((batch, n), np.result_type(a.dtype, "complex64")), xp.empty_like(a)
    kind, info = DATA_TYPES[a.dtype.char], xp.zeros(1, "int32")
    first = machine.options("Params"), NO_VECTORS, vectors, n
    heads = [
        (*first, kind, at(m), n, DATA_TYPES[w.dtype.char], at(values), *(kind, at(x), n) * 2, kind)
        for m, values, x in zip(a, w, v, strict=True)
    ]
    space, alive = workspaces(machine, *machine.vendor("cusolver", "xgeev_bufferSize")(*heads[0]))
    calls = [(*head, *space, at(info)) for head in heads]
    return as_work(machine.vendor("cusolver", "xgeev"), calls, a, w, v, alive, info), w, v
