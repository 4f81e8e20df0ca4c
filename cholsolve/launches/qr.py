"""The Householder QR kernels, and those that gather reflectors into blocks.

`head` is the rows that each leaf of TSQR has in its stack (kernels/qr/leaves.cuh). `stacked` is the
same for a matrix that is itself such a stack, and 1 for any other.
"""

from cholsolve.launches.arguments import cleared_mail, entries, in_whole_runs, integers, typed
from cholsolve.runtime import Grid, Stream, View, ceil_div
from cholsolve.tuning.config import Config
from cholsolve.tuning.qr import QrPanel, QrResident, ReflectPanel, Slab


def qr_warp(
    stream: Stream,
    config: Config,
    a: View,
    tau: View | None,
    h: View | None,
    q: View | None = None,
    *,
    factor: bool = True,
) -> None:
    """Without `tau`, `h` gets R alone. Without `factor`, `a` and `tau` are reflectors already."""
    stream.launch(config.instantiate(a.dtype), Grid(a.count), a, tau, h, q, *integers(factor))


def qr_panel(stream: Stream, config: QrPanel, h: View, tau: View, a: View, stacked: int) -> None:
    options = integers(0, stacked - 1)
    stream.launch(config.instantiate(h.dtype), Grid(h.count), a, h, tau, None, *options)


def resident_blocks(config: Slab, panel: View) -> int:
    """Those that share one matrix."""
    return ceil_div(panel.rows, config.rows)


def qr_resident(
    stream: Stream, config: QrResident, h: View, tau: View, a: View, stacked: int
) -> None:
    """As many matrices as the card holds are in work at once."""
    blocks = resident_blocks(config, h)
    groups = min(h.count, stream.plan.resident_limit // blocks)
    shares = config.cols + (h.cols + 2) * in_whole_runs(blocks)  # Shares in qr_resident.cu.
    arguments = a, h, tau, cleared_mail(stream, groups * shares, h.dtype)
    options = integers(groups, stacked - 1)
    stream.launch(config.instantiate(h.dtype), Grid(groups * blocks), *arguments, *options)


def factor_leaves(
    stream: Stream, config: Slab, h: View, tau: View, stack: View, a: View, head: int, stacked: int
) -> None:
    grid, options = Grid(h.count, stack.rows // head), integers(head, stacked - 1)
    stream.launch(config.instantiate(h.dtype), grid, a, h, tau, stack, *options)


def reflect_leaves(
    stream: Stream, config: Slab, h: View, tau: View, stack: View, head: int, stacked: int
) -> None:
    """Replace each leaf of `h` with its Q times its triangle of `stack`."""
    kernel = ReflectPanel(config.rows, config.cols, config.lanes, config.warps).instantiate(h.dtype)
    grid, options = Grid(h.count, stack.rows // head), integers(False, head, stacked - 1)
    stream.launch(kernel, grid, h, tau, stack, h, *options)


def reflect(
    stream: Stream, config: Config, c: View, h: View, tau: View, b: View | None, adjoint: bool
) -> None:
    """C = Q B, or Q^H B. Without `b`, C = Q."""
    grid, options = Grid(c.count, cols=c.cols), integers(adjoint, 0, 0)
    stream.launch(config.instantiate(c.dtype), grid, h, tau, b, c, *options)


def pad(stream: Stream, target: View, source: View) -> None:
    stream.launch(typed("pad", target.dtype), entries(target), source, target)


def expand_reflectors(stream: Stream, v: View, h: View, tau: View) -> None:
    stream.launch(typed("expand_reflectors", v.dtype), entries(v), h, tau, v)


def finish_reflectors(stream: Stream, s: View, v: View, tau: View) -> None:
    stream.launch(typed("finish_reflectors", s.dtype), Grid(s.count, s.rows), tau, s, v)
