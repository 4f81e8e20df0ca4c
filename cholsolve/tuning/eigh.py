"""The Hermitian eigensolver. Rows limit n, and a matrix with no `syev` row is made tridiagonal."""

from dataclasses import dataclass

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Small


class SyevThread(Small):
    kernel, operation = "syev_thread", "syev"


class SyevWarp(Small):
    kernel, operation = "syev_warp", "syev"


class SytrdBlock(Small):
    kernel, operation = "sytrd_block", "sytrd"


@dataclass(frozen=True)
class SytrdResident(Small):
    kernel, operation = "sytrd_resident", "sytrd"
    cols: int  # That one block holds. With as many as `order`, the launch is not cooperative.


@dataclass(frozen=True)
class MergeBlock(Config):
    kernel, operation = "merge_block", "merge"
    order: int  # Also the threads of a block.


def choices(card: Card) -> Choices:
    for n in (3, 4):
        yield SyevThread(n, 4), {"n": n}
    for n in (8, 16, 32):
        if n * card.size <= 256:  # Two rows of it fit a lane's registers.
            yield SyevWarp(n, card.warps(32 * n)), {"n": n}
    for n in (128, 512):
        cols = min(n, 128 * 1024 // (n * card.size))  # Half a multiprocessor's registers.
        if card.size == 16:  # More would spill.
            cols = min(cols, 32)
        if cols == n:
            yield SytrdResident(n, 8, cols), {"n": n}
        else:  # Up to a few blocks for each multiprocessor of a large card.
            yield SytrdResident(n, 8, cols), {"n": n, "batch": 512 * cols // n}
            yield SytrdBlock(n, 8 if card.holds(10 * n) else 4), {"n": n}
        if not card.complex:
            yield MergeBlock(n), {"n": n}
