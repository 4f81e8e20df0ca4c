"""All that we take from JAX's private modules, and the releases in which it has been checked."""

import importlib.util
from typing import Any

import jax

OLDEST, NEWEST = (0, 9), (0, 12)
_REMEDY = "install cholsolve with its jax extra"
if not OLDEST <= jax.__version_info__[:2] <= NEWEST:
    raise ImportError(
        "cholsolve.jax supports JAX {}.{} to {}.{}, ".format(*OLDEST, *NEWEST)
        + f"and this is JAX {jax.__version__}: {_REMEDY}"
    )
if not importlib.util.find_spec("cffi"):
    raise ModuleNotFoundError(f"cholsolve.jax needs cffi: {_REMEDY}", name="cffi")

from jax._src.interpreters import mlir  # noqa: E402
from jax._src.lax import linalg  # noqa: E402

geqrf_p, geqp3_p = linalg.geqrf_p, linalg.geqp3_p
# How JAX calls cuSOLVER: a custom call that tells XLA's partitioners which axes are the batch.
batched_custom_call: Any = linalg._linalg_ffi_lowering
# The entries of both have a `rule`. The first is by platform, and comes before the second.
PLATFORM_LOWERINGS: Any = mlir._platform_specific_lowerings
COMMON_LOWERINGS: Any = mlir._lowerings
