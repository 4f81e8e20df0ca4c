"""Calls that reach the kernels which have no row in the tuning table. Each returns error / allowed
error, and makes its first call with all that is to be compiled beforehand."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cholsolve
from cholsolve.measure import derived_gates, gates, inputs, svd_gates
from cholsolve.runtime.device import Device

_ORDER = 37  # Past what a warp takes.


class Inputs:
    def __init__(self, device: Device, dtype: str) -> None:
        self._device, self.dtype = device, dtype
        self.positive = inputs.positive_definite(np, 2, _ORDER, dtype)
        self.lower = np.linalg.cholesky(self.positive)
        self.general = inputs.needs_pivoting(np, 2, _ORDER, dtype) / 32
        self.b = self.normal(2, _ORDER, 3)

    def normal(self, *shape: int) -> Any:
        return inputs.normal(np, shape, self.dtype, seed=1)

    def run(self, function: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
        device = self._device
        with device.activated():
            results = function(*(device.upload(array.copy()) for array in arrays), **options)
            several = isinstance(results, tuple)
            return [*map(device.download, results)] if several else device.download(results)

    def distance(self, result: Any, exact: Any) -> float:
        """Where there is no gate: over the 30 n eps of LAPACK's own tests."""
        allowed = 30 * _ORDER * np.finfo(self.dtype).eps * np.linalg.norm(exact)
        return float(np.linalg.norm(result - exact) / allowed)


def _cho_update(x: Inputs) -> float:
    exact = np.linalg.cholesky(gates.wide(x.positive) + gates.wide(x.b) @ inputs.adjoint(x.b))
    return x.distance(x.run(cholsolve.cho_update, x.lower, x.b), exact)


def _jitter(x: Inputs) -> float:
    singular = np.ones((_ORDER, _ORDER), x.dtype)
    factor, jitter = x.run(cholsolve.cholesky_jitter, singular, start=0.25)
    return x.distance(factor, np.linalg.cholesky(singular + jitter * np.eye(_ORDER)))


def _lu_solve(x: Inputs) -> float:
    def solve(a: Any, b: Any) -> Any:
        return cholsolve.lu_solve(cholsolve.lu_factor(a), b, trans="C")

    return gates.general_solve(inputs.adjoint(x.general), x.b, x.run(solve, x.general, x.b))


def _deep_product(x: Inputs) -> float:
    a, b = x.normal(20, 1100), x.normal(1100, 9)
    return gates.gemm(a, b, x.run(cholsolve.gemm, a, b))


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
    a, b = x.normal(_ORDER, 4), x.b[0]
    return svd_gates.lstsq(a, b, x.run(cholsolve.lstsq, a, b, method=method)[0], 4, 1e-4)


def _pivoted(n: int, x: Inputs) -> float:
    columns = x.normal(n, 3)
    a = columns @ inputs.adjoint(columns)
    return derived_gates.cholesky_pivoted(a, *x.run(cholsolve.cholesky_pivoted, a, max_rank=4))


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
        "cho_update": _cho_update,
        "cholesky_jitter": _jitter,
    },
    "trsm": {
        "inv_triangular": lambda x: gates.inverse(
            x.lower, x.run(cholsolve.inv_triangular, x.lower, upper=False), triangular=True
        )
    },
    "gemm": {"a deep product": _deep_product, "a product of integers": _product_of_integers},
    "lu": {
        "det": lambda x: x.distance(
            x.run(cholsolve.det, x.general), np.linalg.det(gates.wide(x.general))
        ),
        "lu_solve": _lu_solve,
    },
    "qr": {"a tall qr": _tall_qr, "a padded qr": _padded_qr},
    "eigh": {
        "eigvalsh": lambda x: gates.eigvalsh(x.positive, x.run(cholsolve.eigvalsh, x.positive)),
        "generalized eigh": _generalized_eigh,
        **{name: partial(_matrix_function, name, []) for name in ("sqrtmh", "logmh", "expmh")},
        "powmh": partial(_matrix_function, "powmh", [-0.25]),
    },
    "pivoted": {f"cholesky_pivoted of order {n}": partial(_pivoted, n) for n in (7, 20, 40, 256)},
    "refine": {"solve_refined": _refined},
    "svd": {
        "lstsq": lambda x: _least_squares(x, "svd"),
        "lstsq by QR": lambda x: _least_squares(x, "qr"),
    },
}
