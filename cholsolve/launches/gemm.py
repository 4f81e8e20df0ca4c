"""The kernels for D = alpha A B + beta C."""

from cholsolve.launches.arguments import batch, ceil_div, instantiate, integers, matrices
from cholsolve.runtime.plan import Argument, Lane
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config


def gemm(
    lane: Lane,
    config: Config,
    d: View,
    a: View,
    b: View,
    c: View | None,
    alpha: Argument,
    beta: Argument,
    side: int,
) -> None:
    """`side` is 1 for the lower triangle of D, -1 for the upper and 0 for all of it."""
    if config.kernel == "gemm_thread":
        kernel = instantiate(config, d.dtype)
        blocks = ceil_div(d.count * d.rows * d.cols, 32 * config.warps)
    else:
        kernel = instantiate(config, d.dtype, a.row_major, b.T.row_major)
        blocks = d.count * ceil_div(d.rows, config.rows) * ceil_div(d.cols, config.cols)
    lane.launch(
        kernel,
        blocks,
        *matrices(a),
        *matrices(b),
        *matrices(c),
        *matrices(d),
        batch(d),
        *integers(d.rows, d.cols, a.cols),
        alpha,
        beta,
        *integers(side),
    )
