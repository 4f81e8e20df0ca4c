"""Backward passes on NumPy and CuPy arrays, with no framework."""

# Each family's file registers its rules.
from cholsolve.grad import cholesky, eig, eigh, gemm, lstsq, lu, qr, solve, svd, trsm  # noqa: F401
from cholsolve.grad.pullback import vjp

__all__ = ["vjp"]
