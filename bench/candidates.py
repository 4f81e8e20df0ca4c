"""The configurations that `make tune` tries for each row of the table, and on what problem."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cholsolve.measure.case import Problem
from cholsolve.tuning import cholesky, eig, eigh, gemm, qr, trsm
from cholsolve.tuning.config import Config, InShared, Small, SmallSolve, Tall, Tiled
from cholsolve.tuning.table import Row


def problem_for(row: Row) -> Problem:
    """A problem at the row's upper limits, with enough work to fill a card."""
    limits, dtype = row.limits, row.dtype
    if row.operation == "gemm":
        n = limits.get("longest") or limits.get("narrowest") or (1024 if limits else 4096)
        return Problem("gemm", dtype, max(1, 2**20 // n**2), n)
    if row.operation in ("posv", "gesv"):
        op = "solve" if row.operation == "posv" else "solve_general"
        return Problem(op, dtype, 2**22 // limits["n"] ** 2, limits["n"], limits["columns"])
    if row.operation == "trsm":
        n = limits.get("n", 512 if "columns" in limits else 4096)
        columns = min(max(n, 16), limits.get("columns", 4096))
        return Problem("trsm", dtype, max(1, 2**22 // n**2), n, columns)
    if row.operation != "potrf":
        return _decomposition_for(row)
    n = limits.get("n", 16384)
    many = 1 if n > 4096 else max(8, (2**22 if n <= 128 else 2**26) // n**2)
    return Problem("cholesky", dtype, limits.get("batch", many), n)


def _decomposition_for(row: Row) -> Problem:
    limits, dtype = row.limits, row.dtype
    if row.operation == "reflect":
        rows = min(limits["longest"], limits["elements"] // 24 - 1)
        return Problem("geqrf", dtype, 2**16 // rows, rows, 128 if rows > 512 else 2048)
    if not limits:
        return (
            Problem("lu", dtype, 1, 8192)
            if row.operation == "lu"
            else Problem("geqrf", dtype, 1, 65536, 128)
        )
    n = math.isqrt(limits["elements"]) - 1 if "elements" in limits else max(limits.values())
    op = {"getrf": "lu", "lu": "lu", "qr": "geqrf", "geev": "eig"}.get(row.operation, "eigh")
    return Problem(op, dtype, max(256, 2**22 // n**2), n)


def candidates(row: Row) -> list[Config]:
    """The row's own configuration first, then others that differ from it in one respect.

    Each can take every problem that the row can.
    """
    config = row.config
    return list(dict.fromkeys([config, *_variations(config, np.dtype(row.dtype).itemsize)]))


def _variations(config: Config, size: int) -> Iterator[Config]:
    small_tile: Any = {"warps_down": 2, "warps_across": 2, "stages": 3, "blocks": 2}
    match config:
        case cholesky.PotrfBlock() | cholesky.PosvBlock():
            yield replace(config, engine="fma")
            yield replace(config, warps=config.order // 32)
        case InShared() | eigh.SytrdBlock() | eig.GeevBlock():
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
        case trsm.TrsmVector(rows=64):
            yield trsm.TrsmVector(32, 4)
        case gemm.Gemm(rows=128) if size == 4:
            yield replace(config, cols=64, **small_tile)
        case qr.QrTall(reflectors=count):
            yield from (replace(config, reflectors=other) for other in (count // 2, count * 2))
        case eig.GeevBlock(resident=2):
            yield replace(config, resident=1)
