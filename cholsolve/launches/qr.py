"""The Householder QR kernels, and those that gather reflectors into blocks."""

from cholsolve.launches.arguments import entries, integers, typed
from cholsolve.launches.panels import multi_block, pitch
from cholsolve.runtime.plan import Grid, Stream
from cholsolve.runtime.view import View
from cholsolve.tuning.config import Config, InShared, Tall
from cholsolve.tuning.qr import ReflectBlock


def qr_elements(rows: int, cols: int) -> int:
    """What `qr_block` keeps in shared memory."""
    return pitch(rows) * cols + min(rows, cols)


def qr_small(
    stream: Stream,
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
    options = integers(factor, pitch(a.rows)) if isinstance(config, InShared) else integers(factor)
    stream.launch(config.instantiate(a.dtype), Grid(a.count), a, tau, h, q, *options)


def qr_tall(stream: Stream, config: Tall, h: View, tau: View) -> None:
    grid, partials, flags = multi_block(stream, config, h)
    stream.launch(config.instantiate(h.dtype), grid, h, tau, partials, flags)


def reflect_elements(rows: int) -> int:
    """What `reflect_block` keeps in shared memory."""
    return pitch(rows) * (ReflectBlock.columns + ReflectBlock.group)


def reflect(stream: Stream, config: Config, c: View, h: View, tau: View, adjoint: bool) -> None:
    grid, options = Grid(c.count, cols=c.cols), integers(pitch(h.rows), adjoint)
    stream.launch(config.instantiate(c.dtype), grid, h, tau, c, *options)


def expand_reflectors(stream: Stream, v: View, h: View, tau: View) -> None:
    stream.launch(typed("expand_reflectors", v.dtype), entries(v), h, tau, v)


def finish_reflectors(stream: Stream, s: View, v: View, tau: View) -> None:
    stream.launch(typed("finish_reflectors", s.dtype), entries(s), tau, s, v)
