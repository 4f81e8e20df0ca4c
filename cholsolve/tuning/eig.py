"""The general eigensolver. Rows of `geev` limit n."""

from dataclasses import dataclass

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Configs, HandOff, Small
from cholsolve.tuning.trials import Limits, Trial, square

LARGEST_ORDER = 128


@dataclass(frozen=True)
class Geev(Small):
    operation, function = "geev", "eig"
    resident: int = 2  # How many of H and Z are in shared memory.


class GeevThread(Geev):
    kernel = "geev_thread"


class GeevWarp(Geev):
    kernel = "geev_warp"


class GeevBlock(Geev):
    kernel = "geev_block"

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield self.but(warps=8)
        yield self.but(resident=min(1, self.resident))

    def trials(self, limits: Limits) -> list[Trial]:
        return [square(2, 17), square(1, self.order // 2 + 1)]


class EigHandOff(HandOff):
    operation, values = "eig_hand_off", (LARGEST_ORDER, 64, 32, 16, 0)


def choices(card: Card) -> Choices:
    for n in (4, 8):
        if 64 * n * n * card.size <= 32 * 1024:
            yield GeevThread(n, 1), {"n": n}
    yield GeevWarp(32, 1), {"n": 32}
    for n in (64, LARGEST_ORDER):
        yield GeevBlock(n, n // 32, card.holds(n * n) + card.holds(2 * n * n)), {"n": n}
    yield EigHandOff(LARGEST_ORDER), {}
