"""The kernels for D = alpha A B + beta C."""

import numpy as np

from cholsolve.launches.arguments import entries, typed
from cholsolve.runtime.plan import Argument, Stream
from cholsolve.runtime.view import View
from cholsolve.tuning.config import Config


def gemm(
    stream: Stream, config: Config, d: View, a: View, b: View, c: View | None, *scalars: Argument
) -> None:
    """`scalars` are alpha, beta and uplo: 1 for the lower triangle of D, -1 the upper, 0 all."""
    kernel = config.instantiate(d.dtype, *(a.row_major, b.T.row_major)[: config.layouts])
    stream.launch(kernel, entries(d), a, b, c, d, *scalars)


def sum_slices(stream: Stream, d: View, c: View, parts: View) -> None:
    """D = C plus the terms that lie one under another in `parts`."""
    slices = np.int32(parts.rows // d.rows)
    stream.launch(typed("sum_slices", d.dtype), entries(d), parts, c, d, slices)
