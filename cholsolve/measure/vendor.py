"""cuSOLVER and cuBLAS calls on batches, with all their set-up done beforehand.

Both libraries are column-major: they see each matrix of a batch in C order transposed. A function
that takes `batched` suits `Way.work`, and those that have no batched form ignore it.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cholsolve.measure.machine import Machine, Work
from cholsolve.vendor.bindings import DATA_TYPES

LONGEST_LOOP = 64  # A plain loop over more matrices than this never wins.
LONGEST_SLOW_LOOP = 1024  # The same for QR and the SVD, whose batched routines are slow.
LOWER, UPPER = 0, 1
LEFT, RIGHT = 0, 1
PLAIN, TRANSPOSED, ADJOINT = 0, 1, 2
TRANS = {"N": PLAIN, "T": TRANSPOSED, "C": ADJOINT}
FILLS = {"lower": LOWER, "upper": UPPER}
SIDES = {"left": LEFT, "right": RIGHT}


class Way(NamedTuple):
    """How a batch is worked through: in one call, in a loop, or in a loop over several streams."""

    batched: bool = False
    streams: bool = False

    def label(self, routines: str) -> str:
        """Each {} in `routines` ends the name of one that has a batched form."""
        return routines.replace("{}", "Batched" * self.batched) + " on streams" * self.streams

    def work(self, machine: Machine, build: Callable[..., Work], *batches: Any) -> Work:
        """Of `build(machine, batched, *batches)`."""
        if not self.streams:
            return build(machine, self.batched, *batches)

        def item(at: int, machine: Machine) -> Work:
            return build(machine, False, *(batch[at : at + 1] for batch in batches))

        return machine.on_streams([partial(item, at) for at in range(len(batches[0]))])


def ways(
    batch: int, n: int, longest_loop: int = LONGEST_LOOP, largest_batched: int = 4096
) -> list[Way]:
    """Those worth trying. The batched routines are meant for small matrices."""
    return [
        *[Way(streams=True)] * (1 < batch <= max(longest_loop, n // 4)),
        *[Way()] * (batch <= longest_loop),
        *[Way(batched=True)] * (n <= largest_batched),
    ]


def qr_ways(batch: int, rows: int) -> list[Way]:
    return ways(batch, rows, LONGEST_SLOW_LOOP, 512) or [Way()]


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


def is_installed(machine: Machine, library: str, name: str) -> bool:
    """Whether this release of the library has that function."""
    try:
        machine.vendor(library, name)
    except AttributeError:
        return False
    return True


def starts(machine: Machine, *batches: Any) -> list[list[int]]:
    """For each item, its address in every batch."""
    addresses: list[list[int]] = _addresses(machine, batches).T.tolist()
    return addresses


def _addresses(machine: Machine, batches: Sequence[Any]) -> Any:
    return np.stack([machine.address(b) + np.arange(len(b)) * b.strides[0] for b in batches])


def _tables(machine: Machine, *batches: Any) -> Any:
    """On the device, a row for each batch of its items' addresses."""
    return machine.xp.asarray(_addresses(machine, batches))


def workspaces(machine: Machine, on_device: int, on_host: int) -> tuple[tuple[int, ...], Any]:
    """The four arguments for both in the 64-bit interface, and what must stay alive."""
    spaces = machine.xp.zeros(on_device, "uint8"), np.zeros(on_host, "uint8")
    return (machine.address(spaces[0]), on_device, spaces[1].ctypes.data, on_host), spaces


def workspace_sizes(machine: Machine, name: str, head: Sequence[int], *tail: int) -> list[int]:
    """Of a function of the 64-bit interface that CuPy does not wrap."""
    sizes = ctypes.c_size_t(), ctypes.c_size_t()
    machine.vendor("cusolver", f"{name}_bufferSize")(*head, *map(ctypes.addressof, sizes), *tail)
    return [size.value for size in sizes]


def looped_64(machine: Machine, name: str, heads: Sequence[tuple[int, ...]], *alive: Any) -> Work:
    space, spaces = workspaces(machine, *workspace_sizes(machine, name, heads[0]))
    info = machine.xp.zeros(1, "int32")
    calls = [(*head, *space, machine.address(info)) for head in heads]
    return as_work(machine.vendor("cusolver", name), calls, spaces, info, alive)


def _looped_on_triangles(machine: Machine, name: str, a: Any, fill: int, size: int) -> Work:
    n, at = a.shape[1], machine.address
    space, info = machine.xp.empty(size, a.dtype), machine.xp.zeros(1, "int32")
    calls = [(fill, n, m, n, at(space), size, at(info)) for (m,) in starts(machine, a)]
    return as_work(routine(machine, "cusolver", a, name), calls, a, space, info)


def potrf(machine: Machine, batched: bool, a: Any, *, fill: int) -> Work:
    (batch, n), at = a.shape[:2], machine.address
    if not batched:
        size = routine(machine, "cusolver", a, "potrf_bufferSize")(fill, n, at(a), n)
        return _looped_on_triangles(machine, "potrf", a, fill, size)
    table, info = _tables(machine, a), machine.xp.zeros(batch, "int32")
    call = fill, n, at(table), n, at(info), batch
    return as_work(routine(machine, "cusolver", a, "potrf", True), [call], a, table, info)


def xpotrf(machine: Machine, _: bool, a: Any, *, fill: int) -> Work:
    n, kind, options = a.shape[1], DATA_TYPES[a.dtype.char], machine.options("Params")
    heads = [(options, fill, n, kind, m, n, kind) for (m,) in starts(machine, a)]
    return looped_64(machine, "Xpotrf", heads, a)


def potri(machine: Machine, _: bool, factor: Any, *, fill: int) -> Work:
    """Leaves one triangle of the inverse."""
    n, size = factor.shape[1], ctypes.c_int()
    query = routine(machine, "cusolver", factor, "potri_bufferSize")
    query(fill, n, machine.address(factor), n, ctypes.addressof(size))
    return _looped_on_triangles(machine, "potri", factor, fill, size.value)


def potrs(machine: Machine, batched: bool, factor: Any, x: Any, *, fill: int) -> Work:
    """Batched, it takes one column only."""
    (batch, columns, n), at, info = x.shape, machine.address, machine.xp.zeros(1, "int32")
    pairs, tables = _pairs(machine, batched, factor, x)
    calls = [(fill, n, columns, a, n, b, n, at(info), *[batch] * batched) for a, b in pairs]
    function = routine(machine, "cusolver", x, "potrs", batched)
    return as_work(function, calls, factor, x, tables, info)


def _pairs(machine: Machine, batched: bool, a: Any, b: Any) -> tuple[list[list[int]], Any]:
    """Both matrix arguments of each call, and what must stay alive."""
    if not batched:
        return starts(machine, a, b), None
    tables = _tables(machine, a, b)
    return [[machine.address(table) for table in tables]], tables


def trsm(
    machine: Machine,
    batched: bool,
    triangle: Any,
    x: Any,
    *,
    fill: int,
    side: int,
    adjoint: bool = False,
) -> Work:
    """L X = B, or L^H X = B. As the library sees them, `triangle` is L, or L^H if it is upper, and
    `x` is B, or B^H if it is solved from the right."""
    (batch, cols, rows), n, one = x.shape, triangle.shape[1], np.ones(1, x.dtype)
    trans = ADJOINT if adjoint ^ (fill == UPPER) ^ (side == RIGHT) else PLAIN
    pairs, tables = _pairs(machine, batched, triangle, x)
    head = side, fill, trans, 0, rows, cols, one.ctypes.data
    calls = [(*head, a, n, b, rows, *[batch] * batched) for a, b in pairs]
    return as_work(routine(machine, "cublas", x, "trsm", batched), calls, triangle, x, tables, one)


def trsv(machine: Machine, _: bool, triangle: Any, x: Any, *, fill: int) -> Work:
    """As `trsm` from the left, for one column."""
    n, trans = triangle.shape[1], ADJOINT if fill == UPPER else PLAIN
    calls = [(fill, trans, 0, n, a, n, b, 1) for a, b in starts(machine, triangle, x)]
    return as_work(routine(machine, "cublas", x, "trsv_v2"), calls, triangle, x)


def gemm(
    machine: Machine,
    name: str,
    c: Any,
    a: Any,
    b: Any,
    alpha: complex = 1,
    beta: complex = 0,
    trans: tuple[int, int] = (PLAIN, PLAIN),
) -> Work:
    """C = alpha A B + beta C for matrices in C order, as C^T = B^T A^T."""
    (batch, m, n), at = c.shape, machine.address
    scalars, batched = np.array([[alpha], [beta]], c.dtype), name.endswith("Batched")
    left, right, result = ((at(x), x.shape[2], *[x[0].size] * batched) for x in (a, b, c))
    call = (
        *(*trans[::-1], n, m, a[0].size // m, scalars[0].ctypes.data, *right, *left),
        *(scalars[1].ctypes.data, *result, *[batch] * batched),
    )
    return as_work(routine(machine, "cublas", c, name), [call], scalars, a, b, c)


def plain_gemm(batch: int) -> str:
    return "gemm" if batch == 1 else "gemmStridedBatched"


def getrf(machine: Machine, batched: bool, a: Any, pivots: Any) -> Work:
    """The pivots count from 1."""
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    info = xp.zeros(batch, "int32")
    if batched:
        table = _tables(machine, a)
        call = n, at(table), n, at(pivots), at(info), batch
        return as_work(routine(machine, "cublas", a, "getrf", True), [call], a, table, pivots, info)
    space = xp.empty(routine(machine, "cusolver", a, "getrf_bufferSize")(n, n, at(a), n), a.dtype)
    calls = [(n, n, m, n, at(space), swaps, at(info)) for m, swaps in starts(machine, a, pivots)]
    return as_work(routine(machine, "cusolver", a, "getrf"), calls, a, space, pivots, info)


def getrs(
    machine: Machine, batched: bool, lu: Any, pivots: Any, x: Any, trans: int = PLAIN
) -> Work:
    (batch, columns, n), at = x.shape, machine.address
    if batched:
        tables, on_host = _tables(machine, lu, x), np.zeros(1, "int32")
        matrices = at(tables[0]), n, at(pivots), at(tables[1]), n
        call = trans, n, columns, *matrices, on_host.ctypes.data, batch
        function = routine(machine, "cublas", lu, "getrs", True)
        return as_work(function, [call], lu, pivots, x, tables, on_host)
    info = machine.xp.zeros(1, "int32")
    calls = [
        (trans, n, columns, a, n, swaps, b, n, at(info))
        for a, swaps, b in starts(machine, lu, pivots, x)
    ]
    return as_work(routine(machine, "cusolver", lu, "getrs"), calls, lu, pivots, x, info)


def gesv(machine: Machine, batched: bool, a: Any, x: Any) -> Work:
    """getrf and then getrs."""
    pivots = machine.xp.empty(a.shape[:2], "int32")
    return in_turn(getrf(machine, batched, a, pivots), getrs(machine, batched, a, pivots, x))


def getri_batched(machine: Machine, a: Any, inverse: Any) -> Work:
    """With the getrf before it."""
    (batch, n), at, xp = a.shape[:2], machine.address, machine.xp
    pivots, info = xp.empty((batch, n), "int32"), xp.zeros(batch, "int32")
    tables = _tables(machine, a, inverse)
    call = n, at(tables[0]), n, at(pivots), at(tables[1]), n, at(info), batch
    invert = as_work(routine(machine, "cublas", a, "getri", True), [call], inverse, tables, info)
    return in_turn(getrf(machine, True, a, pivots), invert)


def matinv_batched(machine: Machine, a: Any, inverse: Any) -> Work:
    """Up to order 32."""
    (batch, n), at = a.shape[:2], machine.address
    tables, info = _tables(machine, a, inverse), machine.xp.zeros(batch, "int32")
    call = n, at(tables[0]), n, at(tables[1]), n, at(info), batch
    return as_work(routine(machine, "cublas", a, "matinv", True), [call], a, inverse, tables, info)


def geqrf(machine: Machine, batched: bool, a: Any, tau: Any) -> Work:
    (batch, n, m), at, xp = a.shape, machine.address, machine.xp
    if batched:
        tables, on_host = _tables(machine, a, tau), np.zeros(1, "int32")
        call = m, n, at(tables[0]), m, at(tables[1]), on_host.ctypes.data, batch
        function = routine(machine, "cublas", a, "geqrf", True)
        return as_work(function, [call], a, tau, tables, on_host)
    size = routine(machine, "cusolver", a, "geqrf_bufferSize")(m, n, at(a), m)
    space, info = xp.empty(size, a.dtype), xp.zeros(1, "int32")
    calls = [
        (m, n, matrix, m, scalars, at(space), size, at(info))
        for matrix, scalars in starts(machine, a, tau)
    ]
    return as_work(routine(machine, "cusolver", a, "geqrf"), calls, a, tau, space, info)


def orgqr(machine: Machine, _: bool, q: Any, tau: Any) -> Work:
    (n, m), k, at = q.shape[1:], tau.shape[1], machine.address
    name = "ungqr" if q.dtype.kind == "c" else "orgqr"
    size = routine(machine, "cusolver", q, f"{name}_bufferSize")(m, n, k, at(q), m, at(tau))
    space, info = machine.xp.empty(size, q.dtype), machine.xp.zeros(1, "int32")
    calls = [(m, n, k, x, m, t, at(space), size, at(info)) for x, t in starts(machine, q, tau)]
    return as_work(routine(machine, "cusolver", q, name), calls, q, tau, space, info)


def xgeqrf(machine: Machine, _: bool, a: Any, tau: Any) -> Work:
    (n, m), kind, options = a.shape[1:], DATA_TYPES[a.dtype.char], machine.options("Params")
    heads = [(options, m, n, kind, x, m, kind, t, kind) for x, t in starts(machine, a, tau)]
    return looped_64(machine, "Xgeqrf", heads, a, tau)
