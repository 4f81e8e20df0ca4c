"""The SVD kernels. Rows of `gesvj` limit the longest side of a matrix."""

from dataclasses import dataclass

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Crossover, HandOff, Small
from cholsolve.tuning.trials import Limits, Trial, square

LARGEST_ORDER = 128  # Of the shorter side, for Jacobi's method.


class GesvjThread(Small):
    kernel, operation, function = "gesvj_thread", "gesvj", "svd"


class GesvjWarp(Small):
    kernel, operation, function = "gesvj_warp", "gesvj", "svd"


@dataclass(frozen=True)
class GesvjBlock(Config):
    kernel, operation, function = "gesvj_block", "gesvj", "svd"
    order: int
    resident: int  # How many of W and Z are in shared memory.

    def trials(self, limits: Limits) -> list[Trial]:
        return [square(2, min(17, self.order - 1)), square(1, self.order // 2 + 1)]


class QrFirst(Crossover):
    """A matrix this many times taller than wide would leave most of a block idle."""

    operation, function, values = "svd_qr_first", "svd", (2, 4, 8)
    shapes = tuple((256, LARGEST_ORDER, LARGEST_ORDER // ratio) for ratio in values)


class JacobiHandOff(HandOff):
    """Past it the SVD goes through `eigh`, which blurs a graded matrix's small values."""

    operation, values = "jacobi_hand_off", (LARGEST_ORDER, 64, 32)


class ByGram(Crossover):
    """To this order, single precision takes V from A^H A in double precision and not from QDWH.
    That blurs n values by 1e-8 of the largest each, which past it could miss the gate."""

    operation, function, values = "svd_by_gram", "svd", (2048, 512, 0)
    shapes = (64, 512, 512), (1, 1024, 1024)


def choices(card: Card) -> Choices:
    # Order 3 has a kernel of its own, for geometry.
    for n in (4,) if card.complex else (3, 4, 6):
        yield GesvjThread(n, card.warps(32 * n * n)), {"longest": n}
    for n in (8, 16, 32, 64, LARGEST_ORDER):
        if n <= 32 and n * card.size <= 256:  # Three such columns fit a lane's registers.
            yield GesvjWarp(n, card.warps(64 * n)), {"longest": n}
        else:
            room = n * (n + 4)
            yield GesvjBlock(n, card.holds(room) + card.holds(2 * room)), {"longest": n}
    yield QrFirst(2), {}
    yield JacobiHandOff(LARGEST_ORDER), {}
    if card.single:
        yield ByGram(ByGram.values[0] if card.fast_fp64 else 0), {}
