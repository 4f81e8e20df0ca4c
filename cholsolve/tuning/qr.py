"""The QR kernels. Rows of `qr` limit the longest side of a matrix or panel and its elements of
shared memory. Rows of `reflect` also limit reflectors; with none, they are applied by products."""

from dataclasses import dataclass, field

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import InShared, Small, Tall


class QrWarp(Small):
    kernel, operation = "qr_warp", "qr"


class QrBlock(InShared):
    kernel, operation = "qr_block", "qr"


@dataclass(frozen=True)
class QrTall(Tall):
    kernel, operation = "qr_tall", "qr"
    reflectors: int = field(default=128, kw_only=True)  # The most that one product applies.


class ReflectBlock(InShared):
    kernel, operation = "reflect_block", "reflect"
    columns, group = 16, 8  # Of C and of reflectors, in shared memory together.

    def template(self) -> list[str]:
        return [*super().template(), str(self.columns), str(self.group)]


def choices(card: Card) -> Choices:
    for n in (4, 8, 16, 32):
        yield QrWarp(n, card.warps(32 * n)), {"longest": n}
    yield from card.in_shared(QrBlock)
    yield QrTall(card.slab(32), 32, 8), {}
    # Blocks lose more than LAPACK does on a few short reflectors that are nearly parallel.
    for config, limits in card.in_shared(ReflectBlock):
        yield config, limits | {"reflectors": 128, "longest": 1024}
