"""Dense linear algebra on NVIDIA GPUs, on hand-written CUDA kernels."""

from cholsolve.api.cholesky import cholesky, cholesky_ex
from cholsolve.api.eigen import eig, eigh, eigvals, eigvalsh
from cholsolve.api.factors import cho_logdet, cho_update
from cholsolve.api.gemm import gemm
from cholsolve.api.inverse import cho_inverse, inv, inv_triangular
from cholsolve.api.jitter import cholesky_jitter
from cholsolve.api.lu import det, lu_factor, lu_solve, slogdet
from cholsolve.api.qr import geqrf, orgqr, qr
from cholsolve.api.solve import cho_solve, solve, solve_ex
from cholsolve.api.triangular import solve_triangular
from cholsolve.errors import EmulationWarning, LinAlgError, NotPositiveDefiniteError

__version__ = "0.1.0"

__all__ = [
    "EmulationWarning",
    "LinAlgError",
    "NotPositiveDefiniteError",
    "cho_inverse",
    "cho_logdet",
    "cho_solve",
    "cho_update",
    "cholesky",
    "cholesky_ex",
    "cholesky_jitter",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "gemm",
    "geqrf",
    "inv",
    "inv_triangular",
    "lu_factor",
    "lu_solve",
    "orgqr",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
]
