"""The eigensolvers' kernels. Views without a Layout here are dense."""

from cholsolve.launches.arguments import (
    batch,
    instantiate,
    integers,
    matrices,
    pointer,
    small_grid,
)
from cholsolve.launches.support import for_entries, typed
from cholsolve.runtime.plan import Lane
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config

# A matrix that has not converged within these fails.
JACOBI_SWEEPS = 50
QR_STEPS_PER_ROW = 40


def syev(lane: Lane, config: Config, w: View, v: View | None, a: View, info: View | None) -> None:
    lane.launch(
        instantiate(config, a.dtype),
        small_grid(config, a.count),
        *matrices(a),
        *matrices(w),
        *matrices(v),
        pointer(info),
        batch(a),
        *integers(a.rows, JACOBI_SWEEPS),
    )


def normalize_hermitian(lane: Lane, copy: View, scales: View, a: View, info: View | None) -> None:
    views = *matrices(a), *matrices(copy), pointer(scales), pointer(info)
    lane.launch(typed("normalize_hermitian", a.dtype), a.count, *views, batch(a), *integers(a.rows))


def sytrd_panel(
    lane: Lane, config: Config, a: View, panel: View, bands: View, tau: View, first: int
) -> None:
    views, sizes = map(pointer, (a, panel, bands, tau)), integers(a.rows, first, panel.rows // 3)
    lane.launch(instantiate(config, a.dtype), a.count, *views, *sizes)


def bisect(lane: Lane, w: View, bands: View, scales: View) -> None:
    arguments = *map(pointer, (bands, scales, w)), *integers(w.count, w.rows)
    lane.launch(typed("bisect", w.dtype), for_entries(w), *arguments)


def tear(lane: Lane, leaves: View, bands: View) -> None:
    sizes = integers(leaves.count, bands.cols, leaves.rows, leaves.cols)
    lane.launch(
        typed("tear", leaves.dtype), for_entries(leaves), pointer(bands), pointer(leaves), *sizes
    )


def merge(
    lane: Lane,
    config: Config,
    u: View,
    values: View,
    z: View,
    bands: View,
    results: tuple[View | None, ...],
) -> None:
    """`results` is the scales, the eigenvalues and `info` at the last level, and None before it."""
    lane.launch(
        instantiate(config, u.dtype),
        u.count * (u.rows // u.cols),
        *map(pointer, (bands, z, values, u, *results)),
        *integers(bands.cols, z.rows, z.cols),
    )


def geev(
    lane: Lane,
    config: Config,
    w: View,
    v: View | None,
    a: View,
    scratch: View,
    info: View | None,
) -> None:
    """`scratch` has those of H and Z that `config` does not keep in shared memory."""
    lane.launch(
        instantiate(config, a.dtype),
        small_grid(config, a.count),
        *matrices(a),
        *map(pointer, (scratch, w, v, info)),
        batch(a),
        *integers(a.rows, QR_STEPS_PER_ROW * max(10, a.rows)),
    )
