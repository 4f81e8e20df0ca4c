"""The Hermitian eigensolver. Rows limit n, and a matrix with no `syev` row is made tridiagonal."""

from dataclasses import dataclass, field
from typing import Self

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Configs, Crossover, HandOff, Small
from cholsolve.tuning.trials import Limits, Shape, Trial, square

LARGEST_ORDER = 2048
LARGEST_BLOCK_MERGE = 512


class SyevThread(Small):
    kernel, operation, function = "syev_thread", "syev", "eigh"

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from super().alternatives(size, limits)
        yield from [SyevWarp(4, 4)] * (self.order == 4)


class SyevWarp(Small):
    kernel, operation, function = "syev_warp", "syev", "eigh"


class Tridiagonal(Config):
    function = "eigh"
    order: int

    def trials(self, limits: Limits) -> list[Trial]:
        return [square(2, 33), square(1, min(70, self.order))]  # Past one warp's, and then two.


class Sytrd(Tridiagonal, Small):
    operation = "sytrd"

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield self.but(warps=8 if self.warps != 8 else 16)

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        return 512, side, side  # Too many for blocks to share a matrix.


class SytrdBlock(Sytrd):
    kernel = "sytrd_block"

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from super().alternatives(size, limits) if self.order <= 512 else [self.but(warps=4)]

    def trials(self, limits: Limits) -> list[Trial]:
        # Past 128, a warp's loop over rows is unrolled and several blocks scale the matrix.
        return [square(2, 33), square(1, min(134, self.order))]

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        # No larger chunk has too many matrices for peers in every dtype.
        return super().timed_shape(side, limits) if side <= 512 else (80, 520, 520)


@dataclass(frozen=True)
class SytrdPeers(Sytrd):
    """As many blocks share a matrix as the card has room for."""

    kernel = "sytrd_peers"
    cols: int = field(
        kw_only=True
    )  # At least, for each block. With fewer, its mail outweighs them.

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from (self.but(cols=64), self.but(cols=256))

    def narrowed(self) -> Self:
        return self.but(cols=min(self.cols, 16))


@dataclass(frozen=True)
class SytrdResident(Sytrd):
    kernel = "sytrd_resident"
    cols: int  # That one block holds.

    @property
    def alone(self) -> bool:
        """Whether that is a whole matrix, so that the launch is not cooperative."""
        return self.cols == self.order

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from super().alternatives(size, limits)
        yield from [SytrdBlock(max(128, self.order), 8)] * self.alone

    def trials(self, limits: Limits) -> list[Trial]:
        return super().trials(limits) if self.alone else [square(2, self.cols + 17)]


@dataclass(frozen=True)
class MergeBlock(Tridiagonal):
    kernel, operation = "merge_block", "merge"
    order: int  # Also the threads of a block. For its rows, n counts every lane of an eigenvalue.


@dataclass(frozen=True)
class MergeStages(Tridiagonal):
    """Several blocks share a merge, in a launch for each of its stages."""

    kernel, operation = "merge_stages", "merge"
    order: int
    threads: int


class ResidentTurns(Crossover):
    """If resident blocks would each take more matrices, the matrices stay in global memory."""

    operation, function, values = "sytrd_resident_turns", "eigh", (4, 2, 8, 1)
    shapes = tuple((8 * turns, 512, 512) for turns in values)


class JacobiValues(Crossover):
    """The largest order at which eigenvalues alone come from Jacobi, and not from bisection."""

    operation, function, values = "eigvalsh_jacobi", "eigvalsh", (16, 12, 32, 8)
    shapes = tuple((4096, n, n) for n in (12, 16, 24))


class Leaf(Crossover):
    """The largest order that divide and conquer leaves to Jacobi."""

    operation, function, values = "eigh_leaf", "eigh", (16, 32, 8)
    shapes = (1, 64, 64), (4096, 64, 64)


class SharedEigenvalues(Crossover):
    """Lanes share each eigenvalue of a tridiagonal matrix, until a launch has this many threads."""

    operation, function, values = "eigh_sharing_threads", "eigh", (2**15, 2**16, 2**14, 2**17, 0)
    shapes = tuple((batch, 64, 64) for batch in (1, 128, 256, 512, 1024))


class EighHandOff(HandOff):
    operation, values = "eigh_hand_off", (LARGEST_ORDER, 1024, 512, 256, 128, 64, 32, 16, 0)


def choices(card: Card) -> Choices:
    for n in (3, 4):
        yield SyevThread(n, 4), {"n": n}
    if not card.complex:
        yield SyevThread(6, card.warps(32 * 36)), {"n": 6}
    for n in (8, 16, 32):
        if n * card.size <= 256:  # Its share of A and of V fits a lane's registers.
            yield SyevWarp(n, card.warps(32 * n)), {"n": n}
    yield SytrdResident(64, 8 if card.size == 16 else 4, 64), {"n": 64}
    for n in (128, 512) if card.complex else (128, 512, 1024):  # Complex would spill there.
        cols = min(n, 128 * 1024 // (n * card.size))  # Half a multiprocessor's registers.
        if card.size == 16:  # More would spill.
            cols = min(cols, 32)
        if cols == n:
            yield SytrdResident(n, 8, cols), {"n": n}
            continue
        # Up to a few blocks for each multiprocessor of a large card.
        yield SytrdResident(n, 8, cols), {"n": n, "batch": (512 if n <= 512 else 256) * cols // n}
        if n == 128:
            yield SytrdBlock(n, 8), {"n": n}
    yield SytrdPeers(LARGEST_ORDER, 8, cols=128), {"n": LARGEST_ORDER, "batch": 64}
    yield SytrdBlock(512, 8 if card.holds(10 * 512) else 4), {"n": 512}
    yield SytrdBlock(LARGEST_ORDER, 8), {"n": LARGEST_ORDER}
    if not card.complex:
        for n in (64, 128, LARGEST_BLOCK_MERGE):
            yield MergeBlock(n), {"n": n}
        yield MergeStages(LARGEST_ORDER, 128), {"n": LARGEST_ORDER}
    yield ResidentTurns(4), {}
    yield JacobiValues(12 if card.size == 16 else 16), {}
    if not card.complex:  # The tridiagonal form is real.
        yield Leaf(16), {}
        yield SharedEigenvalues(2**15), {}
    yield EighHandOff(LARGEST_ORDER), {}
