"""The products. Rows of `gemm` limit longest (of m, n and k), narrowest (of m and n) and outputs
(batch * m * n)."""

from dataclasses import dataclass

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Tiled


@dataclass(frozen=True)
class GemmThread(Config):
    kernel, operation = "gemm_thread", "gemm"
    warps: int


class Gemm(Tiled):
    kernel, operation = "gemm", "gemm"
    layouts = 2


def choices(card: Card) -> Choices:
    yield GemmThread(4), {"longest": 16}
    down, across = (1, 2) if (card.size, card.complex) == (8, True) else (2, 1)
    yield Gemm(32, 32, down, across, 3, 4, card.unguarded), {"narrowest": 32}
    # Rows, columns, warps down and across, blocks: a warp takes as much as its registers hold.
    medium, large = {
        (4, False): ((64, 64, 1, 2, 3), (128, 128, 2, 4, 1)),
        (8, False): ((64, 64, 2, 2, 2), (128, 64, 4, 2, 1)),
        (8, True): ((64, 64, 4, 2, 1), (128, 64, 4, 2, 1)),
        (16, True): ((64, 64, 4, 2, 1), (64, 64, 4, 2, 1)),
    }[card.size, card.complex]
    if not card.holds(large[0] * large[1]):
        large = medium = medium if card.holds(64 * 64) else (32, 32, 2, 2, 2)
    for shape, limits in (medium, {"narrowest": 64}), (medium, {"outputs": 2**20}), (large, {}):
        rows, cols, down, across, blocks = shape
        stages = card.stages(rows, cols, blocks, 4)
        yield Gemm(rows, cols, down, across, stages, blocks, card.guarded), limits
