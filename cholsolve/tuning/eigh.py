"""The Hermitian eigensolver. Rows limit n, and a matrix with no `syev` row is made tridiagonal."""

from dataclasses import dataclass

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Small


class SyevWarp(Small):
    kernel, operation = "syev_warp", "syev"


class SytrdBlock(Small):
    kernel, operation = "sytrd_block", "sytrd"


@dataclass(frozen=True)
class MergeBlock(Config):
    kernel, operation = "merge_block", "merge"
    order: int  # Also the threads of a block.


def choices(card: Card) -> Choices:
    for n in (4, 8, 16, 32):
        if n * card.size <= 256:  # Two rows of it fit a lane's registers.
            yield SyevWarp(n, card.warps(32 * n)), {"n": n}
    for n in (128, 512):
        yield SytrdBlock(n, 8 if card.holds(10 * n) else 4), {"n": n}
        if not card.complex:
            yield MergeBlock(n), {"n": n}
