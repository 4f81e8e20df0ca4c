"""cuSOLVER's eigensolvers, set up as the calls of vendor.py are. Each fills `w`, and with
`vectors` the Hermitian ones leave those in `a`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.vendor import LEFT, RIGHT, in_turn, potrf, trsm
from cholsolve.measure.vendor_calls import Calls, Each, data_type, typed
from cholsolve.vendor.bindings import batch_parts

_A_V_IS_W_B_V = 1  # cusolverEigType_t

_Around = tuple[tuple[Any, ...], tuple[int, ...]]  # The arguments before the workspace, and last.


def syevj_batched(machine: Machine, a: Any, w: Any, fill: int, vectors: int) -> Work:
    calls, n = Calls(machine, a), a.shape[1]
    name = "heevjBatched" if a.dtype.kind == "c" else "syevjBatched"
    head, tail = (vectors, fill, n, a, n, w), (machine.options("SyevjInfo"), len(a))
    return calls.solver(name, *head, *calls.workspace(name, *head, *tail), calls.info, *tail)


def _in_parts(machine: Machine, name: str, a: Any, around: Callable[[int, int], _Around]) -> Work:
    """In as few calls as leave half of the free memory. `around(first, batch)` is for one call."""
    calls, options = Calls(machine, a), machine.options("Params")

    def sizes(batch: int) -> list[int]:
        head, tail = around(0, batch)
        return calls.sizes(name, options, *head, tail=tail)

    parts, largest = batch_parts(len(a), sizes, machine.free_memory() // 2)
    spaces, steps = calls.workspaces(*largest), []
    for first, batch in parts:
        head, tail = around(first, batch)
        steps.append(calls.solver(name, options, *head, *spaces, calls.info[first:], *tail))
    return in_turn(*steps)


def xsyev_batched(machine: Machine, a: Any, w: Any, fill: int, vectors: int) -> Work:
    n, kind = a.shape[1], data_type(a)

    def around(first: int, batch: int) -> _Around:
        return (vectors, fill, n, kind, a[first:], n, data_type(w), w[first:], kind), (batch,)

    return _in_parts(machine, "XsyevBatched", a, around)


def xsyevd(machine: Machine, a: Any, w: Any, fill: int, vectors: int) -> Work:
    n = a.shape[1]
    return Calls(machine, a).solver_64("xsyevd", vectors, fill, n, *typed(a), n, *typed(w))


def sygvd(machine: Machine, a: Any, b: Any, w: Any, fill: int, vectors: int) -> Work:
    n, name = a.shape[1], "hegvd" if a.dtype.kind == "c" else "sygvd"
    arrays = Each(a), n, Each(b), n, Each(w)
    return Calls(machine, a).with_workspace(name, _A_V_IS_W_B_V, vectors, fill, n, *arrays)


def xsygvd(machine: Machine, a: Any, b: Any, w: Any, fill: int, vectors: int) -> Work:
    n = a.shape[1]
    arrays = *typed(a), n, *typed(b), n, *typed(w)
    return Calls(machine, a).solver_64("Xsygvd", _A_V_IS_W_B_V, vectors, fill, n, *arrays)


def xsygv_strided_batched(
    machine: Machine, a: Any, b: Any, w: Any, fill: int, vectors: int
) -> Work:
    n, kind = a.shape[1], data_type(a)

    def around(first: int, batch: int) -> _Around:
        left, right = ((kind, x[first:], n, n * n) for x in (a, b))
        values = data_type(w), w[first:], n
        return (_A_V_IS_W_B_V, vectors, fill, n, *left, *right, *values, kind, batch), ()

    return _in_parts(machine, "XsygvStridedBatched", a, around)


def reduced_in_batches(machine: Machine, a: Any, b: Any, w: Any, fill: int, vectors: int) -> Work:
    """The steps of sygvd, each batched."""
    solve = partial(trsm, machine, True, b, a, fill=fill)
    decompose = xsyev_batched(machine, a, w, fill, vectors)
    steps = potrf(machine, True, b, fill=fill), solve(side=LEFT), solve(side=RIGHT), decompose
    return in_turn(*steps, *[solve(side=LEFT, adjoint=True)] * vectors)


def xgeev(machine: Machine, a: Any, w: Any, v: Any, vectors: int) -> Work:
    """It is asked for no left vectors, but needs a place for them."""
    n = a.shape[1]
    arrays = *typed(a), n, *typed(w), *(*typed(v), n) * 2
    return Calls(machine, a).solver_64("xgeev", 0, vectors, n, *arrays)
