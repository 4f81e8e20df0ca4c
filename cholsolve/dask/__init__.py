"""The same functions on Dask arrays, lazily: many matrices by chunks, one huge matrix by tiles."""

from cholsolve.dask.decompositions import eig, eigh, qr, slogdet
from cholsolve.dask.systems import cho_logdet, cho_solve, cholesky, inv, solve, solve_triangular

__all__ = [
    "cho_logdet",
    "cho_solve",
    "cholesky",
    "eig",
    "eigh",
    "inv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
]
