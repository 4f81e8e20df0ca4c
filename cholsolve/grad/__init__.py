"""Backward passes on NumPy and CuPy arrays, with no framework."""

from cholsolve.grad.pullback import vjp

__all__ = ["vjp"]
