"""The SVD kernels. Rows of `gesvj` limit the longest side of a matrix."""

from dataclasses import dataclass

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Small


class GesvjThread(Small):
    kernel, operation = "gesvj_thread", "gesvj"


class GesvjWarp(Small):
    kernel, operation = "gesvj_warp", "gesvj"


@dataclass(frozen=True)
class GesvjBlock(Config):
    kernel, operation = "gesvj_block", "gesvj"
    order: int
    resident: int  # How many of W and Z are in shared memory.


def choices(card: Card) -> Choices:
    # Order 3 has a kernel of its own, for geometry.
    for n in (4,) if card.complex else (3, 4):
        yield GesvjThread(n, card.warps(32 * n * n)), {"longest": n}
    for n in (8, 16, 32, 64, 128):
        if n <= 32 and n * card.size <= 256:  # Three such columns fit a lane's registers.
            yield GesvjWarp(n, card.warps(64 * n)), {"longest": n}
        else:
            room = n * (n + 4)
            yield GesvjBlock(n, card.holds(room) + card.holds(2 * room)), {"longest": n}
