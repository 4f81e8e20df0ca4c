"""The Cholesky kernels."""

from cholsolve.launches.arguments import (
    batch,
    ceil_div,
    instantiate,
    integers,
    matrices,
    pointer,
    small_grid,
)
from cholsolve.launches.support import fresh_board
from cholsolve.runtime.plan import Lane
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config


def potrf_small(lane: Lane, config: Config, factor: View, a: View, info: View | None) -> None:
    """Factor matrices that each fit a thread, a warp or a block."""
    lane.launch(
        instantiate(config, a.dtype),
        small_grid(config, a.count),
        *matrices(a),
        *matrices(factor),
        pointer(info),
        batch(a),
        *integers(a.rows),
    )


def potrf_panel(
    lane: Lane, config: Config, factor: View, a: View, info: View | None, *, first: int = 0
) -> None:
    """Factor the leading `config.width` columns, and zero the rows that mirror them.

    `first` columns of the whole matrix come before this view.
    """
    cols = min(config.width or a.cols, a.cols)
    down, across = ceil_div(a.rows, config.rows), ceil_div(cols, config.cols)
    board = fresh_board(lane, a.count * down)
    lane.launch(
        instantiate(config, a.dtype, factor.row_major),
        a.count * (across * down - across * (across - 1) // 2),
        *matrices(a),
        *matrices(factor),
        pointer(info),
        board,
        batch(a),
        *integers(a.rows, cols, first, max(1, min(a.count, config.group_tiles // down))),
    )
