"""The package's exceptions and warnings."""

import numpy as np
from numpy.typing import NDArray

LinAlgError = np.linalg.LinAlgError


class NotPositiveDefiniteError(LinAlgError):
    """A Cholesky factorization met a pivot that is not finite and positive.

    `info` has the batch's shape: 0, or the 1-based index of that matrix's first bad pivot.
    """

    info: NDArray[np.int32]


class EmulationWarning(RuntimeWarning):
    """There is no usable GPU, so host arrays run in the emulator."""
