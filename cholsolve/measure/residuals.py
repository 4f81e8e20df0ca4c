"""Residuals of a large batch, taken on the device from a sample of it."""

from typing import Any

import numpy as np

from cholsolve.measure.machine import Machine


def sample(machine: Machine, extent: int, count: int) -> Any:
    """Evenly spread indices, the first and last among them."""
    return machine.xp.asarray(np.unique(np.linspace(0, extent - 1, count).round().astype(int)))


def sampled(machine: Machine, batch: Any) -> Any:
    """A copy of a few items in double precision."""
    return batch[sample(machine, len(batch), 8)].astype(np.result_type(batch.dtype, "f8"))


def sampled_rows(machine: Machine, matrices: Any) -> tuple[Any, Any]:
    """Some rows of some matrices in double precision, and those rows' numbers. There is a row from
    every tile up to order 32,768."""
    batch, n = matrices.shape[:2]
    which, rows = sample(machine, batch, max(2, 2**14 // n)), sample(machine, n, 512)
    return matrices[which[:, None], rows].astype(np.result_type(matrices.dtype, "f8")), rows


def frobenius(matrices: Any) -> Any:
    return (abs(matrices) ** 2).sum(axis=(1, 2)) ** 0.5


def solution_residual(machine: Machine, a: Any, b: Any, x: Any) -> float:
    """The largest backward error of A X = B."""
    rows, expected = sampled_rows(machine, a)[0], sampled_rows(machine, b)[0]
    solved = x[sample(machine, len(x), len(rows))].astype(rows.dtype)
    return float(
        (frobenius(rows @ solved - expected) / (frobenius(rows) * frobenius(solved))).max()
    )
