"""cuSOLVER and cuBLAS calls on batches, with all their set-up done beforehand.

Both libraries are column-major: they see each matrix of a batch in C order transposed. A function
that takes `batched` suits `Way.work`, and those that have no batched form ignore it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cholsolve.measure.inputs import transpose
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.routes import Bound, Route
from cholsolve.measure.vendor_calls import Calls, Each, typed

LONGEST_LOOP = 64  # A plain loop over more matrices than this never wins.
LONGEST_SLOW_LOOP = 1024  # The same for QR and the SVD, whose batched routines are slow.
LOWER, UPPER, FULL = 0, 1, 2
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

    def route(
        self,
        machine: Machine,
        routines: str,
        build: Callable[..., Work],
        operands: Sequence[Any],
        answer: Callable[..., Any] = lambda *arrays: transpose(arrays[-1]),
    ) -> Route:
        """`answer` gets the operands as the work has left them."""

        def bind(*arrays: Any) -> Bound:
            return self.work(machine, build, *arrays), lambda _: answer(*arrays)

        return Route(self.label(routines), bind, tuple(operands))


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


def in_turn(*steps: Work) -> Work:
    def run() -> None:
        for step in steps:
            step()

    return run


def is_installed(machine: Machine, library: str, name: str) -> bool:
    """Whether this release of the library has that function."""
    try:
        machine.vendor(library, name)
    except AttributeError:
        return False
    return True


def potrf(machine: Machine, batched: bool, a: Any, *, fill: int) -> Work:
    calls, n = Calls(machine, a), a.shape[1]
    if batched:
        return calls.solver("potrfBatched", fill, n, Each(a), n, calls.info, len(a))
    return calls.with_workspace("potrf", fill, n, Each(a), n)


def xpotrf(machine: Machine, _: bool, a: Any, *, fill: int) -> Work:
    return Calls(machine, a).solver_64("Xpotrf", fill, a.shape[1], *typed(a), a.shape[1])


def potri(machine: Machine, _: bool, a: Any, *, fill: int) -> Work:
    """Turns a factor into one triangle of the inverse."""
    return Calls(machine, a).with_workspace("potri", fill, a.shape[1], Each(a), a.shape[1])


def potrs(machine: Machine, batched: bool, factor: Any, x: Any, *, fill: int) -> Work:
    """Batched, it takes one column only."""
    (batch, columns, n), calls = x.shape, Calls(machine, x)
    arguments = fill, n, columns, Each(factor), n, Each(x), n, calls.info
    return calls.solver("potrs" + "Batched" * batched, *arguments, *[batch] * batched)


def trsm(
    machine: Machine, batched: bool, a: Any, x: Any, *, fill: int, side: int, adjoint: bool = False
) -> Work:
    """L X = B, or L^H X = B. As the library sees them, `a` is L, or L^H if it is upper, and `x` is
    B, or B^H if it is solved from the right."""
    (batch, cols, rows), one = x.shape, np.ones(1, x.dtype)
    trans = ADJOINT if adjoint ^ (fill == UPPER) ^ (side == RIGHT) else PLAIN
    arguments = side, fill, trans, 0, rows, cols, one, Each(a), a.shape[1], Each(x), rows
    return Calls(machine, x).blas("trsm" + "Batched" * batched, *arguments, *[batch] * batched)


def trsv(machine: Machine, _: bool, a: Any, x: Any, *, fill: int) -> Work:
    """As `trsm` from the left, for one column."""
    n, trans = a.shape[1], ADJOINT if fill == UPPER else PLAIN
    return Calls(machine, x).blas("trsv_v2", fill, trans, 0, n, Each(a), n, Each(x), 1)


def gemm(
    machine: Machine,
    c: Any,
    a: Any,
    b: Any,
    alpha: complex = 1,
    beta: complex = 0,
    trans: tuple[int, int] = (PLAIN, PLAIN),
    routine: str = "gemm",
) -> Work:
    """C = alpha A B + beta C for matrices in C order, as C^T = B^T A^T."""
    (batch, m, n), scalars, batched = c.shape, np.array([[alpha], [beta]], c.dtype), len(c) > 1
    left, right, result = ((x, x.shape[2], *[x[0].size] * batched) for x in (a, b, c))
    arguments = *trans[::-1], n, m, a[0].size // m, scalars[0], *right, *left, scalars[1], *result
    return Calls(machine, c).blas(strided(routine, batch), *arguments, *[batch] * batched)


def strided(routine: str, batch: int) -> str:
    return routine + "StridedBatched" * (batch > 1)


def getrf(machine: Machine, batched: bool, a: Any, pivots: Any) -> Work:
    """The pivots count from 1."""
    calls, n = Calls(machine, a), a.shape[1]
    if batched:
        return calls.blas("getrfBatched", n, Each(a), n, pivots, calls.info, len(a))
    space, _ = calls.workspace("getrf", n, n, a, n)
    return calls.solver("getrf", n, n, Each(a), n, space, Each(pivots), calls.info)


def getrs(
    machine: Machine, batched: bool, lu: Any, pivots: Any, x: Any, trans: int = PLAIN
) -> Work:
    (batch, columns, n), calls = x.shape, Calls(machine, x)
    head = trans, n, columns, Each(lu), n
    if batched:
        return calls.blas("getrsBatched", *head, pivots, Each(x), n, np.zeros(1, "int32"), batch)
    return calls.solver("getrs", *head, Each(pivots), Each(x), n, calls.info)


def gesv(machine: Machine, batched: bool, a: Any, x: Any) -> Work:
    """getrf and then getrs."""
    pivots = machine.xp.empty(a.shape[:2], "int32")
    return in_turn(getrf(machine, batched, a, pivots), getrs(machine, batched, a, pivots, x))


def getri_batched(machine: Machine, _: bool, a: Any, x: Any) -> Work:
    """With the getrf before it."""
    calls, n, pivots = Calls(machine, a), a.shape[1], machine.xp.empty(a.shape[:2], "int32")
    invert = calls.blas("getriBatched", n, Each(a), n, pivots, Each(x), n, calls.info, len(a))
    return in_turn(getrf(machine, True, a, pivots), invert)


def matinv_batched(machine: Machine, _: bool, a: Any, x: Any) -> Work:
    """Up to order 32."""
    calls, n = Calls(machine, a), a.shape[1]
    return calls.blas("matinvBatched", n, Each(a), n, Each(x), n, calls.info, len(a))


def geqrf(machine: Machine, batched: bool, a: Any, tau: Any) -> Work:
    (batch, n, m), calls = a.shape, Calls(machine, a)
    head = m, n, Each(a), m
    if batched:
        return calls.blas("geqrfBatched", *head, Each(tau), np.zeros(1, "int32"), batch)
    return calls.solver("geqrf", *head, Each(tau), *calls.workspace("geqrf", *head), calls.info)


def orgqr(machine: Machine, _: bool, q: Any, tau: Any) -> Work:
    (n, m), name = q.shape[1:], "ungqr" if q.dtype.kind == "c" else "orgqr"
    return Calls(machine, q).with_workspace(name, m, n, tau.shape[1], Each(q), m, Each(tau))


def xgeqrf(machine: Machine, _: bool, a: Any, tau: Any) -> Work:
    n, m = a.shape[1:]
    return Calls(machine, a).solver_64("Xgeqrf", m, n, *typed(a), m, *typed(tau))
