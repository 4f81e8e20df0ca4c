"""The kernels of Cholesky with diagonal pivoting."""

import numpy as np

from cholsolve.launches.arguments import zeroed_flags
from cholsolve.runtime import DType, Grid, Kernel, Scalar, Stream, View, Workspace

WARP_ORDERS = (8, 32)


def warp_kernel(dtype: DType, order: int) -> Kernel:
    return Kernel("pstrf_warp", (dtype.name, str(order)))


def block_kernel(dtype: DType, resident: bool) -> Kernel:
    return Kernel("pstrf_block", (dtype.name, str(resident).lower()))


def pstrf(
    stream: Stream,
    f: View,
    piv: View,
    rank: View,
    a: View,
    info: View | None,
    tol: Scalar,
    peers: int,
) -> None:
    """A matrix that is too large for a warp gets `peers` blocks."""
    arguments, n = (a, f, piv, rank, info, tol), a.rows
    if order := next((order for order in WARP_ORDERS if n <= order), None):
        stream.launch(warp_kernel(a.dtype, order), Grid(a.count), *arguments)
        return
    space = Workspace(stream.plan.scratch("candidates"), a.count, n + 2 * peers)
    flags = zeroed_flags(stream, a.count * peers) if peers > 1 else None
    kernel = block_kernel(a.dtype, peers > 1)
    stream.launch(kernel, Grid(a.count * peers), *arguments, space, flags, np.int32(peers))
