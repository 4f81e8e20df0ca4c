"""Dense linear algebra on NVIDIA GPUs, on hand-written CUDA kernels."""

from cholsolve.api.cholesky import cholesky, cholesky_ex
from cholsolve.api.gemm import gemm
from cholsolve.api.triangular import solve_triangular
from cholsolve.errors import EmulationWarning, LinAlgError, NotPositiveDefiniteError

__all__ = [
    "EmulationWarning",
    "LinAlgError",
    "NotPositiveDefiniteError",
    "cholesky",
    "cholesky_ex",
    "gemm",
    "solve_triangular",
]
