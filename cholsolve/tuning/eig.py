"""The general eigensolver. Rows of `geev` limit n."""

from dataclasses import dataclass

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Small


@dataclass(frozen=True)
class Geev(Small):
    operation = "geev"
    resident: int = 2  # How many of H and Z are in shared memory.


class GeevThread(Geev):
    kernel = "geev_thread"


class GeevWarp(Geev):
    kernel = "geev_warp"


class GeevBlock(Geev):
    kernel = "geev_block"


def choices(card: Card) -> Choices:
    for n in (4, 8):
        if 64 * n * n * card.size <= 32 * 1024:
            yield GeevThread(n, 1), {"n": n}
    yield GeevWarp(32, 1), {"n": 32}
    for n in (64, 128):
        yield GeevBlock(n, n // 32, card.holds(n * n) + card.holds(2 * n * n)), {"n": n}
