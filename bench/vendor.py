"""cuSOLVER and cuBLAS calls on batches in C order, with all their set-up done beforehand.

Both libraries are column-major: they see each matrix transposed, and our lower triangle as upper.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bench.machine import Machine

LONGEST_LOOP = 64  # A loop of calls over more matrices than this never wins.
LOWER, UPPER = 0, 1
LEFT, RIGHT = 0, 1
PLAIN, TRANSPOSE, ADJOINT = 0, 1, 2

Work = Callable[[], None]


def as_work(function: Callable[..., Any], calls: Sequence[tuple[int, ...]], *alive: object) -> Work:
    """`alive` is whatever the calls hold the address of."""

    def run(_: object = alive) -> None:
        for arguments in calls:
            function(*arguments)

    return run


def in_turn(*steps: Work) -> Work:
    def run() -> None:
        for step in steps:
            step()

    return run


def routine(machine: Machine, library: str, a: Any, name: str, batched: bool = False) -> Any:
    prefix = {"f": "s", "d": "d", "F": "c", "D": "z"}[a.dtype.char]
    return machine.vendor(library, prefix + name + "Batched" * batched)


def _starts(machine: Machine, *batches: Any) -> Any:
    """A row for each batch, of its matrices' addresses."""
    return np.stack([machine.address(b) + np.arange(len(b)) * b.strides[0] for b in batches])


def ways(batch: int, n: int) -> dict[str, bool]:
    """Whether to batch, for each way worth trying, by the end of its name."""
    return ({"": False} if batch <= LONGEST_LOOP else {}) | ({"Batched": True} if n <= 4096 else {})


def potrf(machine: Machine, a: Any, batched: bool, fill: int = UPPER) -> Work:
    (batch, n), at = a.shape[:2], machine.address
    function, info = (
        routine(machine, "cusolver", a, "potrf", batched),
        machine.xp.zeros(batch, "int32"),
    )
    if batched:
        table = machine.xp.asarray(_starts(machine, a))
        return as_work(function, [(fill, n, at(table), n, at(info), batch)], a, table, info)
    size = routine(machine, "cusolver", a, "potrf_bufferSize")(fill, n, at(a), n)
    space = machine.xp.empty(size, a.dtype)
    calls = [
        (fill, n, start, n, at(space), size, at(info)) for start in _starts(machine, a)[0].tolist()
    ]
    return as_work(function, calls, a, space, info)


def potrs_batched(machine: Machine, lower: Any, x: Any) -> Work:
    """One column each. Seeing conj(A), it solves for conj(x) when it is given conj(b)."""
    (batch, n), at = lower.shape[:2], machine.address
    tables, info = machine.xp.asarray(_starts(machine, lower, x)), machine.xp.zeros(1, "int32")
    call = UPPER, n, 1, at(tables[0]), n, at(tables[1]), n, at(info), batch
    return as_work(routine(machine, "cusolver", x, "potrs", True), [call], lower, x, tables, info)


def trsm(
    machine: Machine, lower: Any, x: Any, batched: bool, side: int = RIGHT, trans: int = PLAIN
) -> Work:
    """From the right, X^T L^T = B^T, which is L X = B; or with ADJOINT L^H X = B. One column is
    also column-major as it stands, so from the left with TRANSPOSE it is L x = b."""
    (batch, n, columns), one = x.shape, np.ones(1, x.dtype)
    rows, cols = (columns, n) if side == RIGHT else (n, columns)
    starts = _starts(machine, lower, x)
    tables = machine.xp.asarray(starts)
    pairs = [[machine.address(table) for table in tables]] if batched else starts.T.tolist()
    head = side, UPPER, trans, 0, rows, cols, one.ctypes.data
    calls = [(*head, a, n, b, rows, *[batch] * batched) for a, b in pairs]
    return as_work(routine(machine, "cublas", x, "trsm", batched), calls, lower, x, tables, one)


def two_trsm(machine: Machine, lower: Any, x: Any, batched: bool) -> Work:
    return in_turn(
        trsm(machine, lower, x, batched), trsm(machine, lower, x, batched, trans=ADJOINT)
    )


def gemm(
    machine: Machine, name: str, c: Any, a: Any, b: Any, alpha: int = 1, beta: int = 0
) -> Work:
    """C = alpha A B + beta C for square matrices, as C^T = B^T A^T."""
    (batch, n), at = c.shape[:2], machine.address
    scalars, batched = np.array([[alpha], [beta]], c.dtype), name.endswith("Batched")
    leading = (n, n * n) if batched else (n,)
    call = (
        *(PLAIN, PLAIN, n, n, n, scalars[0].ctypes.data, at(b), *leading, at(a), *leading),
        *(scalars[1].ctypes.data, at(c), *leading, *[batch] * batched),
    )
    return as_work(routine(machine, "cublas", c, name), [call], scalars, a, b, c)


def getrf(machine: Machine, a: Any, batched: bool) -> tuple[Work, Any]:
    """The work, and its 1-based pivots."""
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    pivots, info = xp.empty((batch, n), "int32"), xp.zeros(batch, "int32")
    if batched:
        table = xp.asarray(_starts(machine, a))
        call = n, at(table), n, at(pivots), at(info), batch
        function = routine(machine, "cublas", a, "getrf", True)
        return as_work(function, [call], a, table, pivots, info), pivots
    space = xp.empty(routine(machine, "cusolver", a, "getrf_bufferSize")(n, n, at(a), n), a.dtype)
    starts = _starts(machine, a, pivots).T.tolist()
    calls = [(n, n, matrix, n, at(space), swaps, at(info)) for matrix, swaps in starts]
    return as_work(routine(machine, "cusolver", a, "getrf"), calls, a, space, pivots, info), pivots


def getri_batched(machine: Machine, inverse: Any, lu: Any, pivots: Any) -> Work:
    (batch, n), at = lu.shape[:2], machine.address
    tables, info = (
        machine.xp.asarray(_starts(machine, lu, inverse)),
        machine.xp.zeros(batch, "int32"),
    )
    call = n, at(tables[0]), n, at(pivots), at(tables[1]), n, at(info), batch
    return as_work(routine(machine, "cublas", lu, "getri", True), [call], inverse, tables, info)


def getrs_batched(machine: Machine, x: Any, lu: Any, pivots: Any) -> Work:
    (batch, columns, n), at = x.shape, machine.address
    tables, on_host = machine.xp.asarray(_starts(machine, lu, x)), np.zeros(1, "int32")
    call = (
        PLAIN,
        n,
        columns,
        at(tables[0]),
        n,
        at(pivots),
        at(tables[1]),
        n,
        on_host.ctypes.data,
        batch,
    )
    return as_work(routine(machine, "cublas", lu, "getrs", True), [call], x, tables, on_host)


def geqrf(machine: Machine, a: Any, batched: bool) -> tuple[Work, Any]:
    """The work, and its `tau`."""
    (batch, n, m), at, xp = a.shape, machine.address, machine.xp
    tau = xp.empty((batch, min(m, n)), a.dtype)
    starts = _starts(machine, a, tau)
    if batched:
        tables, on_host = xp.asarray(starts), np.zeros(1, "int32")
        call = m, n, at(tables[0]), m, at(tables[1]), on_host.ctypes.data, batch
        function = routine(machine, "cublas", a, "geqrf", True)
        return as_work(function, [call], a, tau, tables, on_host), tau
    size = routine(machine, "cusolver", a, "geqrf_bufferSize")(m, n, at(a), m)
    space, info = xp.empty(size, a.dtype), xp.zeros(1, "int32")
    calls = [
        (m, n, matrix, m, scalars, at(space), size, at(info))
        for matrix, scalars in starts.T.tolist()
    ]
    return as_work(routine(machine, "cusolver", a, "geqrf"), calls, a, tau, space, info), tau
