"""cuSOLVER's eigensolvers, set up as the calls of bench/vendor.py are. Each returns its work, and
the arrays in which that leaves its results."""

import ctypes
from typing import Any

import numpy as np

from bench.machine import Machine
from bench.vendor import LOWER, Work, as_work, routine

NO_VECTORS, VECTORS = 0, 1
DATA_TYPES = {"f": 0, "d": 1, "F": 4, "D": 5}  # cudaDataType


def syevj_batched(machine: Machine, a: Any) -> tuple[Work, Any]:
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    name = "heevjBatched" if a.dtype.kind == "c" else "syevjBatched"
    w, info = xp.empty((batch, n), a.real.dtype), xp.zeros(batch, "int32")
    head, tail = (VECTORS, LOWER, n, at(a), n, at(w)), (machine.options("SyevjInfo"), batch)
    size = routine(machine, "cusolver", a, f"{name}_bufferSize")(*head, *tail)
    space = xp.empty(size, a.dtype)
    call = *head, at(space), size, at(info), *tail
    return as_work(routine(machine, "cusolver", a, name), [call], a, w, space, info), w


def _workspaces(machine: Machine, on_device: int, on_host: int) -> tuple[tuple[int, ...], Any]:
    """The four arguments for both, and what must stay alive."""
    spaces = machine.xp.empty(on_device, "uint8"), np.empty(on_host, "uint8")
    return (machine.address(spaces[0]), on_device, spaces[1].ctypes.data, on_host), spaces


def xsyev_batched(machine: Machine, a: Any) -> tuple[Work, Any]:
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    w, info = xp.empty((batch, n), a.real.dtype), xp.zeros(batch, "int32")
    kind, real = DATA_TYPES[a.dtype.char], DATA_TYPES[w.dtype.char]
    head = machine.options("Params"), VECTORS, LOWER, n, kind, at(a), n, real, at(w), kind
    sizes = ctypes.c_size_t(), ctypes.c_size_t()
    machine.vendor("cusolver", "XsyevBatched_bufferSize")(
        *head, *map(ctypes.addressof, sizes), batch
    )
    space, alive = _workspaces(machine, *(size.value for size in sizes))
    call = *head, *space, at(info), batch
    return as_work(machine.vendor("cusolver", "XsyevBatched"), [call], a, w, alive, info), w


def xgeev(machine: Machine, a: Any) -> tuple[Work, Any, Any]:
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    w, v = xp.empty((batch, n), np.result_type(a.dtype, "complex64")), xp.empty_like(a)
    kind, info = DATA_TYPES[a.dtype.char], xp.zeros(1, "int32")
    first = machine.options("Params"), NO_VECTORS, VECTORS, n
    heads = [
        (*first, kind, at(m), n, DATA_TYPES[w.dtype.char], at(values), *(kind, at(x), n) * 2, kind)
        for m, values, x in zip(a, w, v, strict=True)
    ]
    space, alive = _workspaces(machine, *machine.vendor("cusolver", "xgeev_bufferSize")(*heads[0]))
    calls = [(*head, *space, at(info)) for head in heads]
    return as_work(machine.vendor("cusolver", "xgeev"), calls, a, w, v, alive, info), w, v
