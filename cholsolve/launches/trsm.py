"""The kernels that solve L X = B, with L lower triangular."""

from cholsolve.launches.arguments import batch, ceil_div, instantiate, integers, matrices, packed
from cholsolve.launches.support import fresh_board
from cholsolve.runtime.plan import Lane, Pointer
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config


def trsm(
    lane: Lane,
    config: Config,
    x: View,
    lower: View,
    b: View,
    unit: bool,
    *,
    triangular: bool = False,
) -> None:
    """With `triangular`, B is lower triangular and is `x`, which lets whole tiles be skipped."""
    if config.kernel == "trsm_tile":
        _tile(lane, config, x, lower, b, unit, triangular)
    else:
        (_vector if config.kernel == "trsm_vector" else _small)(lane, config, x, lower, b, unit)


def _small(lane: Lane, config: Config, x: View, lower: View, b: View, unit: bool) -> None:
    if config.kernel == "trsm_warp":
        warps = ceil_div(x.count, 32 // config.rows)
    else:
        warps = x.count * ceil_div(x.cols, 32)
    lane.launch(
        instantiate(config, x.dtype),
        ceil_div(warps, config.warps),
        *matrices(lower),
        *matrices(b),
        *matrices(x),
        batch(x),
        *integers(x.rows, x.cols, unit),
    )


def _board(lane: Lane, chains: int, length: int) -> Pointer | None:
    return fresh_board(lane, chains) if length > 1 else None


def _vector(lane: Lane, config: Config, x: View, lower: View, b: View, unit: bool) -> None:
    chains, length = x.count * x.cols, ceil_div(x.rows, config.rows)
    lane.launch(
        instantiate(config, x.dtype, lower.row_major),
        chains * length,
        *matrices(lower),
        *matrices(b),
        *matrices(x),
        _board(lane, chains, length),
        batch(x),
        *integers(x.rows, x.cols, unit),
    )


def _tile(
    lane: Lane, config: Config, x: View, lower: View, b: View, unit: bool, triangular: bool
) -> None:
    chains, length = x.count * ceil_div(x.cols, config.rows), ceil_div(x.rows, config.cols)
    # The first tile, in the order in which the kernel reads a flipped matrix.
    back = slice(config.cols - 1, None, -1)
    lane.launch(
        instantiate(config, x.dtype, x.T.row_major, lower.row_major),
        chains * length,
        *matrices(lower),
        *matrices(b.T),
        *matrices(x.T),
        _board(lane, chains, length),
        batch(x),
        *integers(x.rows, x.cols, unit, triangular),
        *integers(lower.row_stride < 0, packed(lower[back, back]), packed(x[back, :].T)),
    )
