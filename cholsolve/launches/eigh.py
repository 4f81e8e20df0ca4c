"""The Hermitian eigensolver's kernels. Except in `syev`, only the caller's matrix may have gaps."""

import numpy as np

from cholsolve.launches.arguments import cleared_mail, entries, in_whole_runs, integers, typed
from cholsolve.runtime import Grid, Kernel, Stream, View, Workspace, ceil_div
from cholsolve.runtime.view import PACK_BYTES
from cholsolve.tuning.config import Config
from cholsolve.tuning.eigh import MergeStages, SytrdResident

JACOBI_SWEEPS = 50  # A matrix that has not converged within these fails.
_MERGE_STAGES = 6  # As in kernels/eigh/merge.cuh.


def syev(
    stream: Stream, config: Config, w: View, v: View | None, a: View, info: View | None
) -> None:
    stream.launch(
        config.instantiate(a.dtype), Grid(a.count), a, w, v, info, np.int32(JACOBI_SWEEPS)
    )


def normalize_hermitian(
    stream: Stream, blocks: int, copy: View, scales: View, a: View, info: View | None
) -> None:
    kernel, grid, sizes = typed("normalize_hermitian", a.dtype), Grid(a.count * blocks), None
    if blocks > 1:
        sizes = stream.plan.scratch_view("work 0", (a.count, blocks), scales.dtype)
        stream.launch(kernel, grid, a, copy, None, None, sizes, np.int32(blocks))
    stream.launch(kernel, grid, a, copy, scales, info, sizes, np.int32(blocks))


def panel_mail(stream: Stream, blocks: int, a: View) -> View:
    """For all the panels of a matrix. MailedPanel in sytrd_peers.cu has its layout."""
    return cleared_mail(stream, a.count * (blocks * (in_whole_runs(a.rows) + 32) + 32), a.dtype)


def sytrd_panel(
    stream: Stream,
    config: Config,
    blocks: int,
    mail: View | None,
    first: int,
    a: View,
    panel: View,
    *results: View,
) -> None:
    """`a` and `panel` come with their padding, and `results` is the bands and `tau`."""
    packs = a.count * blocks, a.cols, PACK_BYTES // a.dtype.itemsize
    spare = stream.plan.scratch_view("work 1", packs, a.dtype)
    sizes = integers(a.cols, a.rows, first, panel.cols // 3)
    peers = () if mail is None else (mail, np.int32(blocks))
    kernel = config.instantiate(a.dtype)
    stream.launch(kernel, Grid(a.count * blocks), a, panel, *results, spare, *sizes, *peers)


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
    stream.launch(
        kernel, Grid(sets * blocks), a, h, *results, mail, *integers(h.cols, h.rows, sets)
    )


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
    kernel, merges = config.instantiate(u.dtype), z.count * (z.rows // (2 * z.cols))
    sizes = integers(bands.cols, z.rows, z.cols, u.cols, lanes.bit_length() - 1)
    arguments = bands, z, w, u, *results, *sizes
    if not isinstance(config, MergeStages):
        stream.launch(kernel, Grid(merges), *arguments)
        return
    states = Workspace(stream.plan.scratch("work 2"), merges, 0)
    blocks = ceil_div(2 * z.cols * lanes, config.threads)
    for stage in range(_MERGE_STAGES):
        stream.launch(kernel, Grid(merges * blocks), *arguments, states, *integers(blocks, stage))


def merge_info(stream: Stream, info: View, pivots: View) -> None:
    stream.launch(Kernel("merge_info"), entries(info), pivots, info)
