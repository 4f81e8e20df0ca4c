"""`enable()` puts cholsolve's kernels under `jax.numpy.linalg` and `jax.scipy.linalg`.

It replaces only the way in which JAX compiles its own primitives, so derivatives, batching and
sharding stay JAX's.
"""

from cholsolve.jax import private  # noqa: F401  First, since it checks what is installed.
from cholsolve.jax.drop_in import disable, enable

__all__ = ["disable", "enable"]
