"""Dense linear algebra on NVIDIA GPUs, on hand-written CUDA kernels.

These rules hold for every function:

- A CuPy array, or any CUDA array that offers DLPack, runs on its own GPU and the current stream,
  and gives CuPy arrays. A NumPy array or nested list is copied to the GPU and comes back as NumPy.
- Axes before the last two are batch axes, written `...`. One matrix that fails leaves the others
  alone, and the exception's `info` has a status for each.
- Operands promote to float32, float64, complex64 or complex128, and integers to float64.
- A^H is the conjugate transpose. To synchronize is to wait on the host for the GPU.
- The flags `upper`, `unit_diagonal` and `left` also take LAPACK's letters, such as upper="L".
- A bad shape or option raises ValueError, and an unsupported dtype TypeError.

The examples assume `import cholsolve` and `import numpy as np`.
"""

from cholsolve import released as _released
from cholsolve.api import internal as _internal  # noqa: F401
from cholsolve.api import results as _results
from cholsolve.api.cholesky import (
    cho_inverse,
    cho_logdet,
    cho_solve,
    cho_update,
    cholesky,
    cholesky_ex,
)
from cholsolve.api.cholesky_jitter import cholesky_jitter
from cholsolve.api.eig import eig, eigvals
from cholsolve.api.eigh import eigh, eigvalsh
from cholsolve.api.gemm import gemm
from cholsolve.api.lstsq import lstsq, matrix_rank, pinv
from cholsolve.api.lu import det, lu_factor, lu_solve, slogdet
from cholsolve.api.matrix_functions import expmh, logmh, powmh, sqrtmh
from cholsolve.api.pivoted import cholesky_pivoted
from cholsolve.api.qr import geqrf, orgqr, qr
from cholsolve.api.refine import solve_refined
from cholsolve.api.solve import inv, solve, solve_ex
from cholsolve.api.svd import svd, svdvals
from cholsolve.api.trsm import inv_triangular, solve_triangular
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
    "cholesky_pivoted",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expmh",
    "gemm",
    "geqrf",
    "inv",
    "inv_triangular",
    "logmh",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matrix_rank",
    "orgqr",
    "pinv",
    "powmh",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_refined",
    "solve_triangular",
    "sqrtmh",
    "svd",
    "svdvals",
]

# A pickle names a function or a result by its module, which is thereby free to move.
globals().update({k: v for k, v in vars(_results).items() if k.endswith("Result")})
for _name, _value in [*globals().items()]:
    if (_name in __all__ or _name.endswith("Result")) and _value is not LinAlgError:
        _value.__module__ = __name__
_released.register(__all__)
