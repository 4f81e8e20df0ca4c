"""The configurations that `make tune` tries for each row of the table, and on what problem."""

import math
from collections.abc import Iterator

import numpy as np

from bench.case import Problem
from cholsolve.tuning.table import Config, Row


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
    kernel, change = config.kernel, config._replace
    if config.engine != "fma" and (size < 16 or kernel != "gemm"):
        yield change(engine="fma")
    if kernel.endswith(("_thread", "_warp")):
        yield change(warps_down=2 if config.warps_down != 2 else 4)
    if kernel == "potrf_warp":
        yield change(blocks=24 // config.warps if size == 4 else 12 // config.warps)
    if kernel == "potrf_thread" and config.rows == 8:
        yield Config("potrf_warp", 8, 8, 4)
    if kernel in ("potrf_block", "posv_block"):
        yield change(warps_down=config.rows // 32)
    if kernel in ("lu_block", "qr_block", "reflect_block", "sytrd_block", "geev_block"):
        yield change(warps_down=8 if config.warps != 8 else 16)
    if kernel == "geev_block" and config.cols == 2:
        yield change(cols=1)
    if kernel.endswith("_tall"):
        yield change(rows=config.rows // 2)
    if kernel == "potrf_block":
        yield Config("potrf_panel", 32, 32, 2, 2, 3, 2, config.engine, group_tiles=1024)
    if kernel == "trsm_vector" and config.rows == 64:
        yield change(rows=32, cols=32, warps_down=4)
    if config.stages > 2:
        yield change(stages=config.stages - 1)
    if kernel in ("potrf_panel", "trsm_tile"):
        yield change(rows=32, cols=32, warps_down=2, warps_across=2, stages=3, blocks=2)
    if kernel == "potrf_panel" and not config.width:
        yield from (change(group_tiles=tiles) for tiles in (128, 2048))
    if config.width:
        yield from (change(width=width) for width in (config.width // 2, config.width * 2))
    if kernel == "gemm" and config.rows == 128 and size == 4:
        yield change(cols=64, warps_down=2, warps_across=2, stages=3, blocks=2)
