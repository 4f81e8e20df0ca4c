"""The triangular solves. Rows of `trsm` limit n, columns, batch and gathered, which is 1 if the
columns come from different items of a batch."""

from dataclasses import dataclass, field, replace

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Config, Small, Tiled


class TrsmThread(Small):
    kernel, operation = "trsm_thread", "trsm"


class TrsmWarp(Small):
    kernel, operation = "trsm_warp", "trsm"


@dataclass(frozen=True)
class TrsmVector(Config):
    kernel, operation = "trsm_vector", "trsm"
    layouts = 1
    rows: int  # Of one column, for each block.
    warps: int


@dataclass(frozen=True)
class TrsmTile(Tiled):
    kernel, operation = "trsm_tile", "trsm"
    layouts = 2
    width: int = field(default=0, kw_only=True)  # The largest order in a launch; 0 for any.


def choices(card: Card) -> Choices:
    for n in (4, 8, 16, 32):
        yield TrsmWarp(n, card.warps(32 * n)), {"n": n, "columns": 7}
        yield TrsmThread(n, card.warps((32 + n) * n)), {"n": n}
    n = 64 if card.holds(64 * 64) else 32
    yield TrsmVector(n, n // 8), {"columns": 3}
    # At the edge of the register file the stages decide what spills; `make sweep` checks it.
    stages = 4 if (card.engine, card.size) == ("fp64", 8) else 3
    tile = TrsmTile(*card.dataflow(stages), card.guarded)
    # The guard picks an engine for a whole tile, so one item could change another's last bit.
    alone = {} if card.guarded == card.unguarded else {"gathered": 0}
    yield tile, alone | {"columns": 1024}
    yield replace(tile, width=2048), alone
    if alone:
        yield replace(tile, engine=card.unguarded), {}
