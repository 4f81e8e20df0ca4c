"""The triangular solves. Rows of `trsm` limit n, columns, batch and gathered, which is 1 if the
columns come from different items of a batch."""

from dataclasses import dataclass, field
from typing import Self

from cholsolve.runtime import DType, Kernel, ceil_div
from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Configs, Crossover, Small, Tiled, past_a_block
from cholsolve.tuning.trials import EDGE, Limits, Shape, Trial

_NARROW = 16  # The fewest columns that a tile can take: the rows of one mma.


class Trsm(Config):
    operation, function, options = "trsm", "solve_triangular", {"upper": False}

    def timed_shape(self, side: int, limits: Limits) -> Shape:
        n = side or (512 if "columns" in limits else 4096)
        return 2**22 // n**2, n, min(max(n, 16), limits.get("columns", 4096))


class TrsmThread(Trsm, Small):
    kernel = "trsm_thread"

    def trials(self, limits: Limits) -> list[Trial]:  # A thread takes a column.
        return [Trial(2, self.order - 1, 9), Trial(2, self.order, 32 * self.warps + 4)]


class TrsmWarp(Trsm, Small):
    kernel = "trsm_warp"

    def trials(self, limits: Limits) -> list[Trial]:
        return [Trial(2, self.order - 1, 1), Trial(past_a_block(self), self.order, 7)]


@dataclass(frozen=True)
class TrsmBlock(Trsm):
    kernel = "trsm_block"
    order: int  # Also the threads of a block.

    def columns(self, n: int) -> int:
        """That one block takes at order n."""
        return self.order // 32 // ceil_div(n, 32)

    def trials(self, limits: Limits) -> list[Trial]:
        return [Trial(3, min(self.order - 1, 64 + EDGE), 1), Trial(1, self.order, 2)]


@dataclass(frozen=True)
class TrsmVector(Trsm):
    kernel, layouts = "trsm_vector", 1
    rows: int  # Of one column, for each block.
    warps: int

    def alternatives(self, size: int, limits: Limits) -> Configs:
        yield TrsmVector(32, 4)

    def trials(self, limits: Limits) -> list[Trial]:
        return [Trial(2, 3 * self.rows - 4, 2)]  # The last tile is copied in runs of rows.


@dataclass(frozen=True)
class TrsmTile(Trsm, Tiled):
    kernel, layouts = "trsm_tile", 2
    width: int = field(default=0, kw_only=True)  # The largest order in a launch; 0 for any.

    def instantiate(self, dtype: DType, *layouts: bool) -> Kernel:
        # A narrow tile reads so little of X that one layout of it serves both, by element.
        x_layout, l_layout = layouts
        return super().instantiate(dtype, x_layout and self.rows >= self.cols, l_layout)

    def alternatives(self, size: int, limits: Limits) -> Configs:
        if self.rows < self.cols:
            yield self.but(
                warps_across=2 if self.warps_across == 4 else 4, blocks=min(2, self.blocks)
            )
            return
        yield from (*super().alternatives(size, limits), self.smaller(32, 32))
        yield from (self.but(width=width) for width in (self.width // 2, self.width * 2))

    def narrowed(self) -> Self:
        return self.but(width=self.width and self.cols)

    def trials(self, limits: Limits) -> list[Trial]:
        several = Trial(2, (2 if self.width else 3) * self.cols + EDGE, self.rows + EDGE)
        return [several, Trial(1, self.cols + 3, 9)]  # The second is one tile with a tail.


class Int8Columns(Crossover):
    """From this many columns in a batch, L is halved until products on INT8 do nearly all the work.
    Fewer would leave most of a card idle where those fall back on FP64."""

    operation, function, options = "trsm_int8_columns", Trsm.function, Trsm.options
    values = 1024, 256, 4096, 2**30
    shapes = tuple((1, 2048, columns) for columns in values[:-1])


def _narrow(card: Card, n: int) -> TrsmTile:
    """A tile for few columns. Real numbers have too little arithmetic to share among four warps."""
    across = 4 if card.complex and n == 64 else 2
    blocks = min(8 // across, card.blocks(_NARROW, n, kept=(_NARROW + n) * n))
    stages = card.stages(_NARROW, n, blocks, 3, _NARROW * n)
    return TrsmTile(_NARROW, n, 1, across, stages, blocks, card.guarded)


def choices(card: Card) -> Choices:
    for n in (4, 8, 16, 32):
        yield TrsmWarp(n, card.warps(32 * n)), {"n": n, "columns": 7}
        yield TrsmThread(n, card.warps((32 + n) * n)), {"n": n}
    n = 64 if card.holds(64 * 64) else 32
    vector = TrsmVector(n, n // 8)
    for order in (64, 256):
        yield TrsmBlock(order), {"n": order, "columns": 3}, vector
    yield vector, {"columns": 3}
    # At the edge of the register file the stages decide what spills; `make sweep` checks it.
    stages = 4 if (card.engine, card.size) == ("fp64", 8) else 3
    tile = TrsmTile(*card.dataflow(stages), card.guarded)
    largest = TrsmTile(*card.largest_dataflow(stages), card.guarded)
    # The guard picks an engine for a whole tile, so one item could change another's last bit.
    alone = {} if card.guarded == card.unguarded else {"gathered": 0}
    if tile.rows > _NARROW:
        narrow, few = _narrow(card, tile.cols), {"columns": 2 * _NARROW}
        yield narrow, alone | few, tile
        if alone:
            yield narrow.but(engine=card.unguarded), few
    yield tile, alone | {"columns": 1024}, largest
    yield tile.but(width=2048), alone, largest.but(width=2048)
    if alone:
        yield tile.but(engine=card.unguarded), {}
