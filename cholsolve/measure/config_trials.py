"""The smallest problems that take a configuration's kernel through all of its main path."""

import itertools
from dataclasses import replace
from typing import NamedTuple

from cholsolve.runtime.view import ceil_div
from cholsolve.tuning import cholesky, eig, eigh, gemm, lu, qr, svd, trsm
from cholsolve.tuning.config import Config, Small, SmallSolve, Tiled
from cholsolve.tuning.table import Row

_EDGE = 12  # Past the last whole tile. It keeps rows aligned, which the fastest loops need.
_PIPELINE = 192  # A K that takes the main loop of any product round twice, and through every stage.


class Trial(NamedTuple):
    """`cols` are the right-hand sides of a solve, and the K of a product."""

    batch: int
    rows: int
    cols: int
    transposed: tuple[bool, ...] = ()  # For each of the configuration's layouts.

    def __str__(self) -> str:
        layout = "".join("NT"[flag] for flag in self.transposed)
        return f"{self.batch}x{self.rows}x{self.cols} {layout}".rstrip()


def narrowed(config: Config) -> Config:
    """The same kernels, with panels so narrow that a trial has several."""
    match config:
        case cholesky.PotrfPanel(fp16_updates=True) if config.width:
            return replace(config, width=config.cols * ceil_div(_PIPELINE, config.cols))
        case lu.InRegisters() if config.width:
            return replace(config, width=160)  # More swaps than swap_rows lists at once.
        case cholesky.PotrfPanel() | trsm.TrsmTile() if config.width:
            return replace(config, width=config.cols)
    return config


def trials_for(row: Row, config: Config) -> list[Trial]:
    """The first is ragged. The others fill the kernel's room, or have other layouts."""
    trials = _untransposed(row, narrowed(config))
    _, *layouts = itertools.product((False, True), repeat=config.layouts)
    return trials + [trials[0]._replace(batch=1, transposed=flags) for flags in layouts]


def _square(batch: int, n: int) -> Trial:
    return Trial(batch, n, n)


def _untransposed(row: Row, config: Config) -> list[Trial]:
    match config:
        case cholesky.PotrfPanel(fp16_updates=True) if config.width:
            return [_square(1, 2 * config.width + _EDGE)]
        case cholesky.PotrfPanel():
            return [_square(2, (2 if config.width else 4) * config.rows + _EDGE)]
        case trsm.TrsmTile():
            return [Trial(2, (2 if config.width else 3) * config.cols + _EDGE, config.rows + _EDGE)]
        case Tiled():
            return [Trial(2, config.rows + _EDGE, _PIPELINE + _EDGE)]
        case trsm.TrsmVector():
            return [Trial(2, 2 * config.rows + _EDGE, 2)]
        case gemm.GemmThread():
            return [Trial(2, 3, 5), Trial(9, 16, 16)]
        case lu.LuTall():
            return [Trial(2, 2 * config.rows + _EDGE, config.cols)]
        case lu.InRegisters():
            # Only a panel is tall enough to use every warp, or several blocks, at a small cost.
            rows = 5 * config.rows // 2 if isinstance(config, lu.LuResident) else config.rows
            whole = _square(
                1 if config.width else 2, min(config.rows - 3, (config.width or 64) + 13)
            )
            return [whole, Trial(2, rows, min(rows, 96))]
        case qr.ReflectPanel():
            return [Trial(1, config.rows - 3, qr.PANEL + 3), Trial(2, config.rows, 16)]
        case qr.Slab():
            several_blocks = isinstance(config, qr.QrResident) or not row.limits
            rows = 2 * config.rows + _EDGE if several_blocks else config.rows - 3
            trials = [Trial(1, rows, config.cols - 3), Trial(2, rows + 3, 16)]
            # A block reads the shares of 32 others at a time.
            many = 33 * config.rows
            return trials + [Trial(1, many, 4)] * (many <= row.limits.get("rows", 0))
        case eigh.SytrdResident() if config.cols < config.order:
            return [_square(2, config.cols + 17)]
        case eigh.SytrdResident() | eigh.SytrdBlock() | eigh.MergeBlock():
            return [_square(2, 33), _square(1, 70)]  # Past what a warp takes, and then two.
        case svd.GesvjBlock() | eig.GeevBlock():
            return [_square(2, min(17, config.order - 1)), _square(1, config.order // 2 + 1)]
        case Small() | SmallSolve():
            return _small(config)
    raise AssertionError(config)


def _small(config: Small | SmallSolve) -> list[Trial]:
    """Copies take their short way only for matrices of the full order, and enough of them."""
    n = config.order
    per_warp = 32 if config.kernel.endswith("thread") else 32 * getattr(config, "lane_rows", 1) // n
    batch = (config.warps * per_warp if n <= 32 else 1) + 1
    if isinstance(config, SmallSolve):
        return [Trial(2, n - 1, max(1, n // 16)), Trial(batch, n, config.rhs)]
    if isinstance(config, trsm.TrsmThread):  # A thread takes a column.
        return [Trial(2, n - 1, 9), Trial(2, n, 32 * config.warps + 4)]
    if isinstance(config, trsm.TrsmWarp):
        return [Trial(2, n - 1, 1), Trial(batch, n, 7)]
    return [_square(2, n - 1), _square(batch, n)]
