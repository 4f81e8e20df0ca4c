"""The LU kernels. Rows of `getrf` limit n, and those of `gesv` n and columns. Other problems take
a row of `lu`, which limits the longest side of a matrix or panel and its elements of shared memory.
"""

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import InShared, Small, SmallSolve, Tall


class GetrfThread(Small):
    kernel, operation = "getrf_thread", "getrf"


class GetrfWarp(Small):
    kernel, operation = "getrf_warp", "getrf"


class GesvThread(SmallSolve):
    kernel, operation = "gesv_thread", "gesv"


class GesvWarp(SmallSolve):
    kernel, operation = "gesv_warp", "gesv"


class LuBlock(InShared):
    kernel, operation = "lu_block", "lu"


class LuTall(Tall):
    kernel, operation = "lu_tall", "lu"


def choices(card: Card) -> Choices:
    in_thread = 5 if card.complex else 8  # The largest order that leaves registers to spare.
    for n in (4, 5, 8):
        if n <= in_thread:
            yield GetrfThread(n, card.warps(32 * n * n)), {"n": n}
            yield GesvThread(n, n, card.warps(64 * n * n)), {"n": n, "columns": n}
    for n in (8, 16, 32):
        if n > in_thread:
            yield GetrfWarp(n, 4 if card.holds(128 * n) else 2), {"n": n}
        rhs = max(n, 16)
        yield GesvWarp(n, rhs, card.warps(32 * (n + rhs))), {"n": n, "columns": rhs}
    yield from card.in_shared(LuBlock)
    yield LuTall(card.slab(32), 32, 8), {}
