"""The Householder QR kernels, and those that gather reflectors into blocks."""

from cholsolve.launches.arguments import (
    batch,
    ceil_div,
    instantiate,
    integers,
    matrices,
    small_grid,
)
from cholsolve.launches.relay import relay
from cholsolve.launches.support import for_entries, for_runs, typed
from cholsolve.runtime.plan import Lane
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config


def qr_elements(rows: int, cols: int) -> int:
    """What `qr_block` keeps in shared memory."""
    return (rows | 1) * cols + min(rows, cols)


def qr_small(
    lane: Lane,
    config: Config,
    a: View,
    tau: View | None,
    h: View | None,
    q: View | None = None,
    *,
    factor: bool = True,
) -> None:
    """For matrices that fit a warp or a block. Without `tau`, `h` gets R alone.

    Without `factor`, `a` and `tau` are reflectors already.
    """
    lane.launch(
        instantiate(config, a.dtype),
        small_grid(config, a.count),
        *matrices(a),
        *matrices(tau),
        *matrices(h),
        *matrices(q),
        batch(a),
        *integers(
            a.rows, a.cols, min(a.rows, a.cols), factor, h.rows if h else 0, q.cols if q else 0
        ),
    )


def qr_tall(lane: Lane, config: Config, h: View, tau: View) -> None:
    blocks, shared = relay(lane, config, h, lambda slabs: (config.cols + 2) * (slabs + 2))
    arguments = *matrices(h), *matrices(tau), *shared, batch(h), *integers(h.rows, h.cols)
    lane.launch(instantiate(config, h.dtype), blocks, *arguments)


def reflect_elements(rows: int) -> int:
    """What `reflect_block` keeps in shared memory."""
    return (rows | 1) * (16 + 8)


def reflect(lane: Lane, config: Config, c: View, h: View, tau: View, adjoint: bool) -> None:
    sizes = integers(h.rows, h.cols, c.cols, adjoint)
    arguments = *matrices(h), *matrices(tau), *matrices(c), batch(c), *sizes
    lane.launch(instantiate(config, c.dtype), c.count * ceil_div(c.cols, 16), *arguments)


def expand_reflectors(lane: Lane, v: View, h: View, tau: View) -> None:
    arguments = *matrices(h), *matrices(tau), *matrices(v), batch(v), *integers(v.rows, v.cols)
    lane.launch(typed("expand_reflectors", v.dtype), for_runs(v), *arguments)


def finish_reflectors(lane: Lane, s: View, v: View, tau: View) -> None:
    arguments = *matrices(tau), *matrices(s), *matrices(v), batch(s), *integers(s.rows)
    lane.launch(typed("finish_reflectors", s.dtype), for_entries(s), *arguments)
