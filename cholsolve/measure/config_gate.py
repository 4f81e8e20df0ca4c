"""The accuracy gate of one configuration, on a small problem that reaches it."""

from dataclasses import replace
from typing import Any

import numpy as np

import cholsolve
from cholsolve.measure import gates, inputs, svd_gates
from cholsolve.runtime.device import Device
from cholsolve.tuning import cholesky, eig, eigh, gemm, lu, qr, svd, trsm
from cholsolve.tuning.active import preferring
from cholsolve.tuning.config import Config, Small, SmallSolve, Tall, Tiled
from cholsolve.tuning.table import Row


def gate(device: Device, row: Row, config: Config) -> float:
    """On ill-conditioned input with ragged tiles; 1 is the limit."""
    if isinstance(config, cholesky.PotrfPanel | trsm.TrsmTile | lu.InRegisters) and config.width:
        config = replace(config, width=config.cols)
    n, rows = _order(config), [Row(row.dtype, config)]
    if isinstance(config, qr.QrResident):  # The row with no limits has to be for TSQR.
        rows = [Row(row.dtype, config, row.limits)]
    x = inputs.normal(np, (2, n, 1 + n // 4), row.dtype)
    a = x @ inputs.adjoint(x) + np.eye(n, dtype=row.dtype) / 16
    a = (a + inputs.adjoint(a)) / 2
    b, general = x[..., :3].copy(), a[:, ::-1].copy()
    if isinstance(config, qr.Slab):
        general = inputs.normal(np, _panel_shape(row, config), row.dtype) + 16

    def run(function: Any, *arrays: Any, **options: Any) -> Any:
        results = function(*map(device.upload, arrays), **options)
        several = isinstance(results, tuple)
        return [*map(device.download, results)] if several else device.download(results)

    with preferring(device.sm, rows), device.activated():
        match row.operation:
            case "potrf":
                return gates.cholesky(a, run(cholsolve.cholesky, a, check=False))
            case "posv":
                return gates.positive_solve(
                    a, b, run(cholsolve.solve, a, b, assume_a="pos", check=False)
                )
            case "gemm":
                return gates.gemm(a, a, run(cholsolve.gemm, a, a))
            case "trsm":
                l = np.linalg.cholesky(a)
                solved = run(cholsolve.solve_triangular, l, x, upper=False)
                return gates.triangular_solve(l, x, solved, lower=True)
            case "getrf" | "lu":
                return gates.lu(general, *run(cholsolve.lu_factor, general))
            case "gesv":
                return gates.general_solve(
                    general, b, run(cholsolve.solve, general, b, check=False)
                )
            case "qr" | "reflect":
                return gates.qr(general, *run(cholsolve.qr, general))
            case "syev" | "sytrd" | "merge":
                return gates.eigh(a, *run(cholsolve.eigh, a, check=False))
            case "geev":
                return gates.eig(general, *run(cholsolve.eig, general, check=False))
            case "gesvj":
                return svd_gates.svd(general, *run(cholsolve.svd, general, check=False))
    raise AssertionError(row.operation)


def _panel_shape(row: Row, config: qr.Slab) -> tuple[int, int]:
    if isinstance(config, qr.ReflectPanel):
        return config.rows - 3, qr.PANEL + 3
    several_blocks = isinstance(config, qr.QrResident) or not row.limits
    return 2 * config.rows + 12 if several_blocks else config.rows - 3, config.cols - 3


def _order(config: Config) -> int:
    match config:
        case lu.InRegisters():
            return min(config.rows - 3, 77)
        case Tall():
            return config.rows + 12
        case Tiled() | trsm.TrsmVector():
            return 2 * config.rows + 12
        case svd.GesvjBlock():
            return min(33, config.order - 1)
        case eigh.SytrdResident():
            return config.cols + 17 if config.cols < config.order else 33
        case gemm.GemmThread():
            return 3
        case Small() | SmallSolve() if not isinstance(config, eigh.SytrdBlock | eig.GeevBlock):
            return config.order - 1
    return 33  # Past what a warp takes, and within every block.
