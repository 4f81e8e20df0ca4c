"""The kernels for D = alpha A B + beta C."""

import numpy as np

from cholsolve.launches.arguments import entries, typed
from cholsolve.runtime.plan import Argument, Stream
from cholsolve.runtime.view import View
from cholsolve.tuning.config import Config


def gemm(
    stream: Stream,
    config: Config,
    d: View,
    a: View,
    b: View,
    c: View | None,
    alpha: Argument,
    beta: Argument,
    uplo: int,
) -> None:
    """`uplo` is 1 for the lower triangle of D, -1 for the upper and 0 for all of it."""
    kernel = config.instantiate(d.dtype, *(a.row_major, b.T.row_major)[: config.layouts])
    stream.launch(kernel, entries(d), a, b, c, d, alpha, beta, np.int32(uplo))


def sum_slices(stream: Stream, d: View, c: View, parts: View) -> None:
    """D = C plus the terms that lie one under another in `parts`."""
    slices = np.int32(parts.rows // d.rows)
    stream.launch(typed("sum_slices", d.dtype), entries(d), parts, c, d, slices)
