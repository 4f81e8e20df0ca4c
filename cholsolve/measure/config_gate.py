"""The accuracy gate of one configuration, on a small problem that reaches it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cholsolve
from cholsolve.algorithms.lu import factor_columns
from cholsolve.dispatch.plans import enqueue
from cholsolve.measure import gates, inputs
from cholsolve.measure.inputs import adjoint
from cholsolve.runtime.device import Device
from cholsolve.tuning.active import preferring
from cholsolve.tuning.config import Config, Trial
from cholsolve.tuning.table import Row


def gate(device: Device, row: Row, config: Config, trial: Trial | None = None) -> float:
    """By default on the first of its trials; 1 is the limit."""
    trial = trial or row.trials(config)[0]
    limits = row.limits if config.needs_limits else {}
    with preferring(device.sm, [Row(row.dtype, config.narrowed(), limits)]):
        return _error(device, row, config, trial)


def on_device(device: Device, function: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """Call `function` on copies of host arrays, and fetch its results."""
    with device.activated():
        results = function(*(device.upload(array.copy()) for array in arrays), **options)
        several = isinstance(results, tuple)
        return [*map(device.download, results)] if several else device.download(results)


def _error(device: Device, row: Row, config: Config, trial: Trial) -> float:
    run, (batch, n, cols, transposed) = partial(on_device, device), trial
    b = inputs.normal(np, (batch, n, cols), row.dtype, seed=1)
    if row.operation == "gemm":
        return _product(run, b, *transposed)
    if config.function == "geqrf" and n > 32:
        return gates.qr(b + 16, *run(cholsolve.qr, b + 16))
    if row.operation == "lu" and cols < n:
        return _lu_of_columns(device, b)

    # Ill-conditioned.
    x = inputs.normal(np, (batch, n, 1 + n // 4), row.dtype)
    a = x @ adjoint(x) + np.eye(n, dtype=row.dtype) / 16
    a = (a + adjoint(a)) / 2
    general = a[:, ::-1].copy()
    match row.operation:
        case "potrf":
            factor = run(cholsolve.cholesky, a, upper=any(transposed), check=False)
            return gates.cholesky(a, adjoint(factor) if any(transposed) else factor)
        case "posv":
            solved = run(cholsolve.solve, a, b, assume_a="pos", check=False)
            return gates.positive_solve(a, b, solved)
        case "trsm":
            return _triangular_solve(run, np.linalg.cholesky(a), b, *transposed)
        case "getrf" | "lu":
            return gates.lu(general, *run(cholsolve.lu_factor, general))
        case "gesv":
            return gates.general_solve(general, b, run(cholsolve.solve, general, b, check=False))
        case "qr":
            return gates.qr(general, *run(cholsolve.qr, general))
        case "syev" | "sytrd" | "merge":
            return gates.eigh(a, *run(cholsolve.eigh, a, check=False))
        case "geev":
            scales = (4 ** (np.arange(n) % 3)).astype(row.dtype)
            unbalanced = general * scales / scales[:, None]
            return gates.eig(unbalanced, *run(cholsolve.eig, unbalanced, check=False))
        case "gesvj":
            return gates.svd(general, *run(cholsolve.svd, general, check=False))
    raise AssertionError(row.operation)


def _product(run: Callable[..., Any], a: Any, turn_a: bool = False, turn_b: bool = False) -> float:
    """Alone, and then added to C. Some of its sums have only positive terms."""
    a[..., -1] *= 2.0**-60  # Too small for TF32, so that the last stage falls back on FMA.
    b, c = adjoint(a)[..., ::-1], inputs.normal(np, (*a.shape[:-1], a.shape[-2]), a.dtype)

    def both(x: Any, y: Any, z: Any) -> tuple[Any, Any]:
        gemm = partial(cholsolve.gemm, x, y, trans_a="NC"[turn_a], trans_b="NC"[turn_b])
        return gemm(), gemm(beta=1, out=z)

    alone, added = run(both, adjoint(a) if turn_a else a, adjoint(b) if turn_b else b, c)
    return max(gates.gemm(a, b, alone), gates.gemm(a, b, added, plus=c))


def _triangular_solve(
    run: Callable[..., Any], l: Any, b: Any, turn_l: bool = False, right: bool = False
) -> float:
    solve = partial(cholsolve.solve_triangular, upper=False, trans="NC"[turn_l], left=not right)
    a = adjoint(l) if turn_l else l
    if right:  # X^H A = B^H is A^H X = B.
        a, x = adjoint(a), adjoint(run(solve, l, adjoint(b)))
    else:
        x = run(solve, l, b)
    return gates.triangular_solve(a, b, x, lower=turn_l == right)


def _lu_of_columns(device: Device, a: Any) -> float:
    """No public function takes a tall matrix, and a square one would cost far more."""

    def factor(*arrays: Any) -> tuple[Any, ...]:
        enqueue(device, factor_columns, arrays, ranks=(2, 1, 2))
        return arrays[:2]

    factors, pivots = on_device(device, factor, 0 * a, np.zeros(a.shape[:-1], np.int32), a)
    return gates.lu(a, factors, pivots[:, : a.shape[-1]])
