"""cuSOLVER's SVDs and least squares, set up as the calls of vendor.py are, for matrices that are
not wide. An SVD fills `u`, `s` and `v`, or without `vectors` only `s`."""

from typing import Any

import numpy as np

from cholsolve.measure import vendor
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.vendor_calls import Calls, Each, typed

LARGEST_BATCHED = 32  # Of gesvdjBatched, whose U is always square.


def gesvdj(machine: Machine, batched: bool, a: Any, u: Any, s: Any, v: Any, vectors: int) -> Work:
    (batch, n, m), calls, options = a.shape, Calls(machine, a), machine.options("GesvdjInfo")
    name, tail = ("gesvdjBatched", (options, batch)) if batched else ("gesvdj", (options,))
    head: tuple[Any, ...] = vectors, m, n, a, m, s, u, m, v, n
    if not batched:
        head = vectors, int(u.shape[1] < m), m, n, Each(a), m, Each(s), Each(u), m, Each(v), n
    return calls.solver(name, *head, *calls.workspace(name, *head, *tail), calls.info, *tail)


def gesvda(machine: Machine, _: bool, a: Any, u: Any, s: Any, v: Any, vectors: int) -> Work:
    """Approximate, and for a reduced U. Null for its residuals spares it a synchronization."""
    (batch, n, m), calls, name = a.shape, Calls(machine, a), "gesvdaStridedBatched"
    head = vectors, n, m, n, a, m, m * n, s, n, u, m, m * n, v, n, n * n
    return calls.solver(name, *head, *calls.workspace(name, *head, batch), calls.info, 0, batch)


def gesvd(machine: Machine, _: bool, a: Any, u: Any, s: Any, v: Any, vectors: int) -> Work:
    """It alone leaves V^H in `v`."""
    (n, m), calls = a.shape[1:], Calls(machine, a)
    job = ord("N" if not vectors else "S" if u.shape[1] < m else "A")
    head = job, job, m, n, Each(a), m, Each(s), Each(u), m, Each(v), n
    return calls.solver("gesvd", *head, *calls.workspace("gesvd", m, n), 0, calls.info)


def xgesvdp(machine: Machine, _: bool, a: Any, u: Any, s: Any, v: Any, vectors: int) -> Work:
    """By the polar decomposition. Its last argument takes its estimate of the error."""
    n, m = a.shape[1:]
    head = vectors, int(u.shape[1] < m), m, n, *typed(a), m, *typed(s), *typed(u), m, *typed(v), n
    return Calls(machine, a).solver_64("Xgesvdp", *head, tail=[np.zeros(1)])


def xpolar(machine: Machine, _: bool, a: Any, h: Any, figures: Any) -> Work:
    """U replaces A. It adds to each matrix's three `figures`, which must start as zeros."""
    n, m = a.shape[1:]
    head, sums = (vendor.FULL, m, n, *typed(a), m, *typed(h), n), map(Each, figures.T)
    return Calls(machine, a).solver_64("Xpolar", *head, before_info=[*sums])


def gels(machine: Machine, batched: bool, joined: Any, n: int) -> Work:
    """Of [A B], where A has n columns. X replaces the top of B."""
    (batch, width, m), calls = joined.shape, Calls(machine, joined)
    matrices = Each(joined), m, Each(joined[:, n:]), m
    if batched:
        statuses = np.zeros(1, "int32"), calls.info
        return calls.blas("gelsBatched", vendor.PLAIN, m, n, width - n, *matrices, *statuses, batch)
    # The QR of [A B] has R, and Q^H B beside it.
    tau, one = machine.xp.empty((batch, min(m, width)), joined.dtype), np.ones(1, joined.dtype)
    head = vendor.LEFT, vendor.UPPER, vendor.PLAIN, 0, n, width - n, one
    factor = vendor.geqrf(machine, False, joined, tau)
    return vendor.in_turn(factor, calls.blas("trsm", *head, *matrices))
