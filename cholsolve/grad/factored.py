"""`solve` on NumPy or CuPy arrays, in two steps that leave the factors for the backward pass."""

import numpy as np

import cholsolve
from cholsolve.api.call import Array
from cholsolve.api.rules import common_dtype, solution_shape
from cholsolve.grad.backend import diagonal


def solve_by_cholesky(a: Array, b: Array, *, upper: bool, check: bool) -> tuple[Array, Array]:
    factor = cholsolve.cholesky(_in_precision(a, b), upper=upper, check=False)
    if check and _has_bad_pivot(factor):
        cholsolve.solve(a, b, assume_a="pos", upper=upper)  # For the very same exception.
    return cholsolve.cho_solve(factor, b, upper=upper), factor


def solve_by_lu(a: Array, b: Array, *, check: bool) -> tuple[Array, Array, Array]:
    lu, piv = cholsolve.lu_factor(_in_precision(a, b))
    if check and _has_bad_pivot(lu):
        cholsolve.solve(a, b)
    return cholsolve.lu_solve((lu, piv), b), lu, piv


def _in_precision(a: Array, b: Array) -> Array:
    """A in the solution's precision. A real one stays real."""
    solution_shape("a", a.shape, b.shape)
    dtype = common_dtype(("a", "b"), a.dtype, b.dtype)
    return a.astype(dtype if a.dtype.kind == "c" else np.finfo(dtype).dtype, copy=False)


def _has_bad_pivot(factor: Array) -> bool:
    return not (abs(diagonal(factor)) > 0).all()
