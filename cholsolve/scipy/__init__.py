"""Functions of `scipy.linalg`, with its signatures, defaults, results and exceptions.

They take NumPy or CuPy arrays, and return the same kind. Axes before the last two are batch axes.
With `overwrite_a` or `overwrite_b`, a result is left in the argument wherever SciPy leaves it.
An option that is not built raises NotImplementedError. Results have SciPy's memory layout.
"""

from scipy.linalg import LinAlgWarning

from cholsolve.errors import LinAlgError
from cholsolve.scipy.eigenproblems import eig, eigh, eigvals, eigvalsh
from cholsolve.scipy.factors import (
    cho_factor,
    cho_solve,
    cholesky,
    det,
    lu_factor,
    lu_solve,
    qr,
    solve_triangular,
)
from cholsolve.scipy.singular import lstsq, pinv, svd, svdvals
from cholsolve.scipy.systems import inv, solve

__all__ = [
    "LinAlgError",
    "LinAlgWarning",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "pinv",
    "qr",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]
