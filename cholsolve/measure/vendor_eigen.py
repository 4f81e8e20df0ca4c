"""cuSOLVER's eigensolvers, set up as the calls of vendor.py are. Each returns its work, and
the arrays in which that leaves its results."""

import ctypes
from functools import partial
from typing import Any

import numpy as np

from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.vendor import (
    LEFT,
    RIGHT,
    as_work,
    in_turn,
    potrf,
    routine,
    starts,
    trsm,
    workspace_sizes,
    workspaces,
)
from cholsolve.runtime.foreign import DATA_TYPES

NO_VECTORS, VECTORS = 0, 1


def syevj_batched(machine: Machine, a: Any, fill: int, vectors: int = VECTORS) -> tuple[Work, Any]:
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    name = "heevjBatched" if a.dtype.kind == "c" else "syevjBatched"
    w, info = xp.empty((batch, n), a.real.dtype), xp.zeros(batch, "int32")
    head, tail = (vectors, fill, n, at(a), n, at(w)), (machine.options("SyevjInfo"), batch)
    size = routine(machine, "cusolver", a, f"{name}_bufferSize")(*head, *tail)
    space = xp.empty(size, a.dtype)
    call = *head, at(space), size, at(info), *tail
    return as_work(routine(machine, "cusolver", a, name), [call], a, w, space, info), w


def xsyev_batched(machine: Machine, a: Any, fill: int, vectors: int = VECTORS) -> tuple[Work, Any]:
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    w, info = xp.empty((batch, n), a.real.dtype), xp.zeros(batch, "int32")
    kind, real = DATA_TYPES[a.dtype.char], DATA_TYPES[w.dtype.char]
    head = machine.options("Params"), vectors, fill, n, kind, at(a), n, real, at(w), kind
    space, alive = workspaces(machine, *workspace_sizes(machine, "XsyevBatched", head, batch))
    call = *head, *space, at(info), batch
    return as_work(machine.vendor("cusolver", "XsyevBatched"), [call], a, w, alive, info), w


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
    heads = [(1, vectors, fill, n, x, n, y, n, values) for x, y, values in starts(machine, a, b, w)]
    routine(machine, "cusolver", a, f"{name}_bufferSize")(*heads[0], ctypes.addressof(size))
    space = xp.empty(size.value, a.dtype)
    calls = [(*head, at(space), size.value, at(info)) for head in heads]
    return as_work(routine(machine, "cusolver", a, name), calls, a, b, w, space, info), w


def reduced_in_batches(
    machine: Machine, a: Any, b: Any, fill: int, vectors: int = VECTORS
) -> tuple[Work, Any]:
    """The steps of sygvd, which has no batched form."""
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
