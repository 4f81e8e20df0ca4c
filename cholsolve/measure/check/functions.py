"""Calls that reach the kernels which have no row in the tuning table, and the paths that a row's
trials miss. Each returns error / allowed error, and makes its first call with all that is to be
compiled beforehand."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

import cholsolve
from cholsolve.algorithms.gemm import subtract_product
from cholsolve.api import with_info
from cholsolve.dispatch.plans import enqueue
from cholsolve.measure import derived_gates, gates, inputs, svd_gates
from cholsolve.measure.check import ranks
from cholsolve.measure.config_gate import on_device
from cholsolve.runtime.device import Device
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table

_ORDER = 37  # Past what a warp takes.


class Inputs:
    def __init__(self, device: Device, dtype: str) -> None:
        self.device, self.dtype, self.run = device, dtype, partial(on_device, device)
        self.positive = inputs.positive_definite(np, 2, _ORDER, dtype)
        self.lower = np.linalg.cholesky(self.positive)
        self.general = inputs.needs_pivoting(np, 2, _ORDER, dtype) / 32
        self.b = self.normal(2, _ORDER, 3)

    def normal(self, *shape: int) -> Any:
        return inputs.normal(np, shape, self.dtype, seed=1)

    def distance(self, result: Any, exact: Any) -> float:
        """Where there is no gate: over the 30 n eps of LAPACK's own tests."""
        allowed = 30 * _ORDER * np.finfo(self.dtype).eps * np.linalg.norm(exact)
        return float(np.linalg.norm(result - exact) / allowed)


def _cho_update(downdate: bool, x: Inputs) -> float:
    """Four blocks, and more vectors than one launch takes."""
    a, v = gates.wide(inputs.positive_definite(np, 2, 100, x.dtype)), x.normal(2, 100, 5)
    old, new = np.linalg.cholesky([a, a + gates.wide(v) @ inputs.adjoint(v)])[
        :: -1 if downdate else 1
    ]
    return x.distance(x.run(cholsolve.cho_update, old.astype(x.dtype), v, downdate=downdate), new)


def _det(n: int, x: Inputs) -> float:
    a = inputs.needs_pivoting(np, 2, n, x.dtype) / 32
    return x.distance(x.run(cholsolve.det, a), np.linalg.det(gates.wide(a)))


def _jitter(x: Inputs) -> float:
    singular = np.ones((_ORDER, _ORDER), x.dtype)
    factor, jitter = x.run(cholsolve.cholesky_jitter, singular, start=0.25)
    return x.distance(factor, np.linalg.cholesky(singular + jitter * np.eye(_ORDER)))


def _least_norm(shape: tuple[int, int], x: Inputs) -> float:
    return ranks.least_norm(shape, x.dtype, x.run)


def _mended_factor(x: Inputs) -> float:
    """What `enable()` makes of a factor that fails at its third pivot."""
    a, exact = x.positive.copy(), x.lower.copy()
    a[:, 2, 2], exact[..., 2:] = -1, -np.eye(_ORDER)[:, 2:]
    return x.distance(x.run(with_info.cholesky_ex, a, upper=False)[0], exact)


def _lu_solve(x: Inputs) -> float:
    """From LAPACK's factors, with pivots that have to be narrowed."""

    def solve(lu: Any, pivots: Any, b: Any) -> Any:
        return cholsolve.lu_solve((lu, pivots), b, trans="C")

    lu, pivots = scipy.linalg.lu_factor(x.general[0])
    solved = x.run(solve, lu, pivots.astype(np.int64), x.b)
    return gates.general_solve(inputs.adjoint(x.general[0]), x.b, solved)


def _deep_product(x: Inputs) -> float:
    """In more parts than one thread adds up."""
    a, b = x.normal(20, 9000), x.normal(9000, 9)
    return gates.gemm(a, b, x.run(cholsolve.gemm, a, b))


def _plan_unsplit(plan: Plan, table: Table, c: View, a: View, b: View) -> None:
    subtract_product(plan.main, table, c, c, a, b)


def _unsplit_product(x: Inputs) -> float:
    """A block sums a long K in runs. `gemm` leaves it that much only when tiles fill the card."""

    def subtract(*arrays: Any) -> Any:
        enqueue(x.device, _plan_unsplit, arrays, ranks=(2, 2, 2))
        return arrays[0]

    c, a, b = x.normal(20, 9), x.normal(20, 4200), x.normal(4200, 9)
    return gates.gemm(-a, b, x.run(subtract, c, a, b), plus=c)


def _product_of_integers(x: Inputs) -> float:
    a, b = np.arange(35, dtype=np.int8).reshape(5, 7), x.normal(7, 3)
    return gates.gemm(a.astype(x.dtype), b, x.run(cholsolve.gemm, a, b))


def _padded_qr(x: Inputs) -> float:
    """Of many columns whose rows are not aligned."""
    h, tau = x.run(cholsolve.geqrf, a := x.normal(195, 129))
    return gates.qr(a, x.run(cholsolve.orgqr, h, tau), np.triu(h[:129]))


def _tall_qr(x: Inputs) -> float:
    a = x.normal(1100, 40)
    return gates.qr(a, *x.run(cholsolve.qr, a))


def _generalized_eigh(x: Inputs) -> float:
    a = x.general + x.general.swapaxes(-1, -2).conj()
    found = x.run(lambda a, b: cholsolve.eigh(a, b=b), a, x.positive)
    return gates.eigh_generalized(a, x.positive, *found)


def _least_squares(x: Inputs, method: str) -> float:
    """So tall that several warps share each reduction."""
    a, b = x.normal(2100, 5), inputs.normal(np, (2100, 2), x.dtype, seed=2)
    return svd_gates.lstsq(a, b, x.run(cholsolve.lstsq, a, b, method=method)[0], 5, 1e-4)


def _wide_system(x: Inputs) -> float:
    a, b = x.normal(5, _ORDER), x.b[0, :5]
    return svd_gates.lstsq(a, b, x.run(with_info.wide_gels, inputs.adjoint(a), b)[0], 5, 1e-4)


def _pivoted(n: int, x: Inputs) -> float:
    columns = x.normal(n, rank := min(n - 2, 20))
    a = columns @ inputs.adjoint(columns)
    return derived_gates.cholesky_pivoted(
        a, *x.run(cholsolve.cholesky_pivoted, a, max_rank=rank + 1)
    )


def _refined(x: Inputs) -> float:
    """In double precision whatever the dtype. The second matrix has to fall back."""
    a, b = gates.wide(x.general) * np.array([1, 1e60])[:, None, None], gates.wide(x.b)
    result, iterations = x.run(cholsolve.solve_refined, a, b)
    as_expected = iterations[0] > 0 > iterations[1]
    return derived_gates.solve_refined(a, b, result, iterations) if as_expected else np.inf


def _matrix_function(name: str, p: list[float], x: Inputs) -> float:
    a = inputs.positive_definite(np, 2, 6, x.dtype) / 8
    function = getattr(cholsolve, name)
    return derived_gates.matrix_function(name, a, x.run(lambda a: function(a, *p), a), *p)


# By family, and then by name.
CHECKS: dict[str, dict[str, Callable[[Inputs], float]]] = {
    "cholesky": {
        "inv": lambda x: gates.inverse(
            x.positive, x.run(cholsolve.inv, x.positive, assume_a="pos")
        ),
        "cho_logdet": lambda x: x.distance(
            x.run(cholsolve.cho_logdet, x.lower), np.linalg.slogdet(gates.wide(x.positive))[1]
        ),
        "cho_update": partial(_cho_update, False),
        "a downdate": partial(_cho_update, True),
        "cholesky_jitter": _jitter,
        "a failed factor": _mended_factor,
    },
    "trsm": {
        "inv_triangular": lambda x: gates.inverse(
            x.lower, x.run(cholsolve.inv_triangular, x.lower, upper=False), triangular=True
        )
    },
    "gemm": {
        "a deep product": _deep_product,
        "an unsplit product": _unsplit_product,
        "a product of integers": _product_of_integers,
    },
    "lu": {
        **{f"det of order {n}": partial(_det, n) for n in (4, 5, 8, 16, 32, _ORDER)},
        "lu_solve": _lu_solve,
    },
    "qr": {"a tall qr": _tall_qr, "a padded qr": _padded_qr},
    "eigh": {
        "eigvalsh": lambda x: gates.eigvalsh(x.positive, x.run(cholsolve.eigvalsh, x.positive)),
        "generalized eigh": _generalized_eigh,
        **{name: partial(_matrix_function, name, []) for name in ("sqrtmh", "logmh", "expmh")},
        "powmh": partial(_matrix_function, "powmh", [-0.25]),
    },
    "pivoted": {f"cholesky_pivoted of order {n}": partial(_pivoted, n) for n in (8, 20, 40, 256)},
    "refine": {"solve_refined": _refined},
    "svd": {
        "lstsq": lambda x: _least_squares(x, "svd"),
        "lstsq by QR": lambda x: _least_squares(x, "qr"),
        **{f"lstsq of low rank, {m} x {n}": partial(_least_norm, (m, n)) for m, n in ranks.SHAPES},
        "a wide system by QR": _wide_system,
    },
}
