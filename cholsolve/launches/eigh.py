"""The Hermitian eigensolver's kernels. Except in `syev`, only the caller's matrix may have gaps."""

import numpy as np

from cholsolve.launches.arguments import cleared_mail, entries, in_whole_runs, integers, typed
from cholsolve.runtime import Grid, Kernel, Stream, View, ceil_div
from cholsolve.tuning.config import Config
from cholsolve.tuning.eigh import SytrdResident

JACOBI_SWEEPS = 50  # A matrix that has not converged within these fails.


def syev(
    stream: Stream, config: Config, w: View, v: View | None, a: View, info: View | None
) -> None:
    stream.launch(
        config.instantiate(a.dtype), Grid(a.count), a, w, v, info, np.int32(JACOBI_SWEEPS)
    )


def normalize_hermitian(
    stream: Stream, copy: View, scales: View, a: View, info: View | None
) -> None:
    stream.launch(typed("normalize_hermitian", a.dtype), Grid(a.count), a, copy, scales, info)


def sytrd_panel(
    stream: Stream, config: Config, a: View, panel: View, bands: View, tau: View, first: int
) -> None:
    sizes = integers(a.rows, first, panel.rows // 3)
    stream.launch(config.instantiate(a.dtype), Grid(a.count), a, panel, bands, tau, *sizes)


def sytrd_resident(
    stream: Stream, config: SytrdResident, a: View, h: View, *results: View | None
) -> None:
    """`h` gets the reflectors, and `results` is the bands, `tau`, the scales and `info`. For a
    block that is alone, `a` may be the last rows and columns of `h`, which are scaled already."""
    blocks, sets, mail = ceil_div(a.rows, config.cols), a.count, None
    if not config.alone:
        sets = min(sets, stream.plan.resident_limit // blocks)
        values = 2 * in_whole_runs(a.rows) + in_whole_runs(blocks)  # MailedVectors in the kernel.
        mail = cleared_mail(stream, sets * values, a.dtype)
    kernel = config.instantiate(a.dtype)
    stream.launch(kernel, Grid(sets * blocks), a, h, *results, mail, *integers(h.rows, sets))


def bisect(stream: Stream, lanes: int, w: View, bands: View, scales: View) -> None:
    """`lanes`, a power of two, share each eigenvalue."""
    grid, sizes = Grid(w.count, w.rows, lanes), integers(w.count, w.rows, lanes.bit_length() - 1)
    stream.launch(typed("bisect", w.dtype), grid, bands, scales, w, *sizes)


def tear(stream: Stream, leaves: View, bands: View) -> None:
    sizes = integers(leaves.count, bands.cols, leaves.rows, leaves.cols)
    stream.launch(typed("tear", leaves.dtype), entries(leaves), bands, leaves, *sizes)


def merge(
    stream: Stream,
    config: Config,
    lanes: int,
    u: View,
    w: View,
    z: View,
    bands: View,
    *results: View | None,
) -> None:
    """`results` is the scales, the eigenvalues and `info` at the last level, and None before it."""
    grid = Grid(z.count * (z.rows // (2 * z.cols)))
    sizes = integers(bands.cols, z.rows, z.cols, u.cols, lanes.bit_length() - 1)
    stream.launch(config.instantiate(u.dtype), grid, bands, z, w, u, *results, *sizes)


def merge_info(stream: Stream, info: View, pivots: View) -> None:
    stream.launch(Kernel("merge_info"), entries(info), pivots, info)
