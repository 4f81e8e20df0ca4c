"""The products. Rows of `gemm` limit longest (of m, n and k), narrowest (of m and n) and outputs
(batch * m * n)."""

from dataclasses import dataclass, field
from itertools import product
from typing import Self

from cholsolve.runtime import DType, Kernel
from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Configs, Crossover, Tiled
from cholsolve.tuning.trials import EDGE, PIPELINE, Limits, Shape, Trial

NATIVE_WIDTH = 64  # Of the panels and triangles that stay in FP64 between products on INT8.


class Product(Config):
    operation = function = "gemm"

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        n = side or (1024 if limits else 4096)
        return 2**20 // n**2, n, n


@dataclass(frozen=True)
class GemmThread(Product):
    kernel = "gemm_thread"
    warps: int

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield GemmThread(2)

    def trials(self, limits: Limits) -> list[Trial]:
        return [Trial(2, 3, 5), Trial(1, 3, 140), Trial(9, 16, 16)]  # 140 is three slices of K.


class Gemm(Product, Tiled):
    kernel, layouts = "gemm", 2

    def alternatives(self, size: int, limits: Limits) -> Configs:
        without_fma = {self.but(engine="fma")} if size == 16 else ()
        yield from (each for each in super().alternatives(size, limits) if each not in without_fma)
        yield from [self.smaller(128, 64)] * (self.rows == 128 and size == 4)

    def trials(self, limits: Limits) -> list[Trial]:
        trials = [Trial(2, self.rows + EDGE, PIPELINE + EDGE)]
        if (self.engine, self.rows) == ("fma", 32):  # It adds two columns past a strip apart.
            trials += [Trial(1, 9, 34, flags) for flags in product((False, True), repeat=2)]
        return trials


@dataclass(frozen=True)
class GemmInt8(Product):
    """Double precision by digits, in the rows of tuning/int8.py."""

    kernel = "gemm_int8"
    stages: int = 3
    # The most of K that shares a scale. The kernel's sums could overflow from 16,384.
    depth: int = field(default=1024, kw_only=True)

    def instantiations(self, dtype: DType, guarded: bool = True) -> list[Kernel]:
        return [self.instantiate(dtype, guarded), Kernel("slice_int8", (dtype.name,))]

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield from [self.but(depth=2 * self.depth)] * (not limits)

    def narrowed(self) -> Self:
        return self.but(depth=PIPELINE)

    def trials(self, limits: Limits) -> list[Trial]:
        return [Trial(2, 64 + EDGE, PIPELINE + EDGE), Trial(1, 33, 600)]  # Blocks share that K.

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        return (16, 1024, side) if side else super().timed_shape(side, limits)


class SplitToFill(Crossover):
    """K is split until the blocks would fill this many multiprocessors."""

    operation, function, values = "gemm_split_to_fill", "gemm", (264, 132, 528, 66)
    shapes = ((1, 4096, 32),)


class ShortestPart(Crossover):
    """Of a split K. One below 256 would hardly fill its pipeline."""

    operation, function, values = "gemm_shortest_part", "gemm", (256, 512, 1024)
    shapes = ((1, 2048, 32),)


class EdgesApart(Crossover):
    """From this many outputs, thin edges get launches of their own. With fewer, the wait for
    those outweighs the tiles that they save."""

    operation, function, values = "gemm_edges_apart", "gemm", (2**22, 2**20, 2**24, 2**31)
    shapes = (512, 65, 65), (2048, 65, 65), (8192, 65, 65)


# The tile, warps down and across, and blocks.
_Shape = tuple[int, int, int, int, int]


def _largest_shapes(card: Card) -> tuple[_Shape, _Shape]:
    """A medium and a large one, in which a warp takes as much as its registers hold."""
    medium, large = {
        (4, False): ((64, 64, 1, 2, 3), (128, 128, 2, 4, 1)),
        (8, False): ((64, 64, 2, 2, 2), (128, 64, 4, 2, 1)),
        (8, True): ((64, 64, 4, 2, 1), (128, 64, 4, 2, 1)),
        (16, True): ((64, 64, 4, 2, 1), (64, 64, 4, 2, 1)),
    }[card.size, card.complex]
    if not card.holds(large[0] * large[1]):
        large = medium = medium if card.holds(64 * 64) else (32, 32, 2, 2, 2)
    return medium, large


def _fitted(card: Card, shape: _Shape) -> _Shape:
    """Where fewer blocks fit, each has more warps, so that a multiprocessor still has eight."""
    m, n, *_, blocks = shape
    room = card.blocks(m, n)
    return shape if room >= blocks else (m, n, 4 // room, 2, room)


def choices(card: Card) -> Choices:
    def tiled(shape: _Shape) -> Gemm:
        m, n, down, across, blocks = shape
        return Gemm(m, n, down, across, card.stages(m, n, blocks, 4), blocks, card.guarded)

    yield GemmThread(4), {"longest": 16}
    down, across = (1, 2) if (card.size, card.complex) == (8, True) else (2, 1)
    deep = Gemm(32, 32, down, across, 3, 4, card.unguarded)
    blocks = min(deep.blocks, card.blocks(32, 32))
    small = deep.but(stages=card.stages(32, 32, blocks, deep.stages), blocks=blocks)
    yield small, {"narrowest": 32}, deep
    medium, large = _largest_shapes(card)
    for shape, limits in (medium, {"narrowest": 64}), (medium, {"outputs": 2**20}), (large, {}):
        config = tiled(_fitted(card, shape))
        if card.slow_fp64:  # That hides the loads of any tile, and small ones spread most evenly.
            config = small
        elif not limits and card.blocks(64, 64) == 1 and card.holds(128 * 64):
            config = tiled((128, 64, 4, 2, 1))  # A block that is alone may as well be larger.
        yield config, limits, tiled(shape)
    yield SplitToFill(264), {}  # Two whole waves on an H100.
    yield ShortestPart(256), {}
    yield EdgesApart(2**22), {}
