"""The configurations that tuning tries for each row of the table."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from cholsolve.tuning import cholesky, eig, eigh, gemm, lu, qr, trsm
from cholsolve.tuning.config import Config, Small, SmallSolve, Tall, Tiled
from cholsolve.tuning.table import Row


def candidates(row: Row) -> list[Config]:
    """The row's own configuration first, then others that differ from it in one respect.

    Each can take every problem that the row can.
    """
    config = row.config
    variations = _variations(config, np.dtype(row.dtype).itemsize)
    # Only the row for the largest problems decides how reflectors are blocked.
    if (count := getattr(config, "reflectors", 0)) and not row.limits:
        blockings: list[Any] = [{"reflectors": count // 2}, {"reflectors": count * 2}]
        variations = chain(variations, (replace(config, **each) for each in blockings))
    return list(dict.fromkeys([config, *variations]))


def _variations(config: Config, size: int) -> Iterator[Config]:
    small_tile: Any = {"warps_down": 2, "warps_across": 2, "stages": 3, "blocks": 2}
    match config:
        case cholesky.PotrfBlock() | cholesky.PosvBlock():
            yield replace(config, engine="fma")
            yield replace(config, warps=config.order // 32)
        case eigh.SytrdBlock() | eigh.SytrdResident() | eig.GeevBlock():
            yield replace(config, warps=8 if config.warps != 8 else 16)
        case cholesky.PosvWarp(lane_rows=2):  # More warps as well might not fit shared memory.
            yield replace(config, warps=2, lane_rows=1)
        case Small() | SmallSolve() | gemm.GemmThread():
            yield replace(config, warps=2 if config.warps != 2 else 4)
        case Tall():
            yield replace(config, rows=config.rows // 2)
        case Tiled():
            if size < 16 or not isinstance(config, gemm.Gemm):
                yield replace(config, engine="fma")
            yield replace(config, stages=max(2, config.stages - 1))
    match config:
        case cholesky.PotrfThread(order=8):
            yield cholesky.PotrfWarp(8, 4)
        case cholesky.PotrfWarp():
            blocks = (24 if size == 4 else 12) // config.warps
            yield from (replace(config, blocks=count, lane_rows=1) for count in (1, blocks))
        case cholesky.PotrfBlock():
            yield cholesky.PotrfPanel(32, 32, 2, 2, 3, 2, config.engine, group_tiles=1024)
        case cholesky.PotrfPanel() | trsm.TrsmTile():
            yield replace(config, rows=32, cols=32, **small_tile)
            yield from (replace(config, width=w) for w in (config.width // 2, config.width * 2))
            if isinstance(config, cholesky.PotrfPanel) and not config.width:
                yield from (replace(config, group_tiles=tiles) for tiles in (128, 2048))
            if isinstance(config, cholesky.PotrfPanel) and config.width and config.engine == "tf32":
                yield replace(config, fp16_updates=not config.fp16_updates)
        case trsm.TrsmVector(rows=64):
            yield trsm.TrsmVector(32, 4)
        case gemm.Gemm(rows=128) if size == 4:
            yield replace(config, cols=64, **small_tile)
        case eigh.SyevThread(order=4):
            yield eigh.SyevWarp(4, 4)
        case eigh.SytrdResident() if config.cols == config.order:
            yield eigh.SytrdBlock(config.order, 8)
        case lu.InRegisters() if config.rows > 64 or config.width:
            yield replace(config, cols=128 if config.cols == 64 else 64)
            yield from (replace(config, width=w) for w in (config.width // 2, config.width * 2))
        case qr.Slab(warps=2):
            yield replace(config, warps=4)
        case eig.GeevBlock(resident=2):
            yield replace(config, resident=1)
