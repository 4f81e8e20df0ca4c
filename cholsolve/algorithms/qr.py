"""Householder QR. `tau` is a column."""

from cholsolve.algorithms.chunks import chunks, scratch_for
from cholsolve.algorithms.look_ahead import look_ahead
from cholsolve.algorithms.qr_panels import config_for, factor_panel, panel_config, takes, tallest
from cholsolve.algorithms.reflectors import Block, Reflectors, aligned_scratch
from cholsolve.launches.qr import pad, qr_warp
from cholsolve.launches.util import copy
from cholsolve.runtime import DType, Plan, View, ceil_div
from cholsolve.tuning.config import Config
from cholsolve.tuning.qr import PANEL, QrLookAhead, QrUnpadded, QrWarp
from cholsolve.tuning.table import Table


def _one_launch(table: Table, dtype: DType, rows: int, cols: int) -> Config | None:
    """The kernel that also forms Q, if it takes matrices of this shape."""
    config = config_for(table, dtype, rows, cols)
    return config if isinstance(config, QrWarp) else None


def geqrf(plan: Plan, table: Table, h: View, tau: View, a: View) -> None:
    table = table.for_batch(a.count)
    for source, target, scalars in chunks(plan, h.dtype, [a], [h, tau]) if tau.rows else ():
        with plan.phase("factor"):
            if takes(config := panel_config(plan, table, target), target):
                factor_panel(plan, table, config, target, scalars, source)
            elif target.packed or tau.rows <= table.choose_as(QrUnpadded, h.dtype).at:
                copy(plan.main, target, source)
                _in_place(plan, table, target, scalars)
            else:
                _padded(plan, table, target, scalars, source)


def _padded(plan: Plan, table: Table, h: View, tau: View, a: View) -> None:
    """Products are cheaper on aligned rows and whole tiles, and zeros change no reflector."""
    rows, cols = (16 * ceil_div(side, 16) for side in (h.rows, h.cols))
    work = scratch_for(plan, "padded factor", h, rows, cols)
    scalars = scratch_for(plan, "padded tau", h, min(rows, cols), 1)
    pad(plan.main, work, a)
    _in_place(plan, table, work, scalars)
    copy(plan.main, h, work[: h.rows, : h.cols])
    copy(plan.main, tau, scalars[: tau.rows, :])


def looks_ahead(table: Table, h: View) -> bool:
    long = min(h.rows, h.cols) > 4 * tallest(table, h.dtype).reflectors
    return long and table.batch <= table.choose_as(QrLookAhead, h.dtype).at


def _in_place(plan: Plan, table: Table, h: View, tau: View) -> None:
    reflectors = Reflectors(plan, table, h)
    (_on_two_streams if looks_ahead(table, h) else _by_blocks)(plan, table, reflectors, h, tau)


def _by_blocks(plan: Plan, table: Table, reflectors: Reflectors, h: View, tau: View) -> None:
    """In place, a block of reflectors at a time, until one kernel takes all that is left."""
    while tau.rows:
        whole = takes(panel_config(plan, table, h), h)
        done = h.cols if whole else min(reflectors.width, tau.rows)
        left, scalars = h[:, :done], tau[:done, :]
        with plan.phase("panel"):
            _by_halves(plan, table, left, scalars)
        if done < h.cols:
            reflectors.apply_block(h[:, done:], left, scalars, adjoint=True)
        h, tau = h[done:, done:], tau[done:, :]


def _on_two_streams(plan: Plan, table: Table, reflectors: Reflectors, h: View, tau: View) -> None:
    """The same with look-ahead. Both streams apply a block, while the next one is being built."""
    blocks: dict[int, Block] = {}

    def factor(panel: slice) -> None:
        left, scalars = h[panel.start :, panel], tau[panel, :]
        _by_halves(plan, table, left, scalars)
        if panel.stop < h.cols:
            blocks[panel.start] = reflectors.gather(left, scalars, f"block {len(blocks) % 2}")

    def update(panel: slice, columns: slice) -> None:
        if columns.start < columns.stop:
            reflectors.apply_gathered(h[panel.start :, columns], blocks[panel.start])

    look_ahead(plan, tau.rows, reflectors.width, factor, update, cols=h.cols)


def _by_halves(plan: Plan, table: Table, h: View, tau: View) -> None:
    """In place: halve the columns until a kernel takes them."""
    if takes(config := panel_config(plan, table, h), h):
        factor_panel(plan, table, config, h, tau, h)
        return
    half = ceil_div(h.cols, 2 * PANEL) * PANEL
    left, scalars = h[:, :half], tau[:half, :]

    # A1 = Q1 R1;  A2 = Q1^H A2
    _by_halves(plan, table, left, scalars)
    Reflectors(plan, table, left).apply_block(h[:, half:], left, scalars, adjoint=True)
    _by_halves(plan, table, h[half:, half:], tau[half:, :])


def geqrf_transposed(plan: Plan, table: Table, h: View, tau: View, a: View) -> None:
    geqrf(plan, table, h.T, tau, a)


def orgqr(plan: Plan, table: Table, q: View, h: View, tau: View) -> None:
    """The leading columns of Q, at least as many as there are reflectors."""
    table, k = table.for_batch(q.count), tau.rows
    whole = _one_launch(table, q.dtype, q.rows, q.cols) if k else None
    for source, scalars, target in chunks(plan, q.dtype, [h[:, :k], tau], [q]):
        with plan.phase("form Q"):
            if whole:
                qr_warp(plan.main, whole, source, scalars, None, target, factor=False)
            else:
                Reflectors(plan, table, source).apply_all(target, source, scalars, identity=True)


def qr(plan: Plan, table: Table, q: View | None, r: View, a: View) -> None:
    """A = Q R, where R has min(m, n) rows or m."""
    table, k = table.for_batch(a.count), min(a.rows, a.cols)
    whole = _one_launch(table, r.dtype, a.rows, max(a.cols, q.cols if q else 0)) if k else None
    for source, unitary, upper in chunks(plan, r.dtype, [a], [q, r]):
        if whole:
            with plan.phase("factor"):
                qr_warp(plan.main, whole, source, None, upper, unitary)
            continue
        # Where R has the shape of A, the reflectors can stay in it.
        h = upper if r.rows == a.rows else aligned_scratch(plan, "factor", upper, a.rows, a.cols)
        tau = scratch_for(plan, "tau", upper, k, 1)
        geqrf(plan, table, h, tau, source)
        if unitary:
            orgqr(plan, table, unitary, h, tau)
        copy(plan.main, upper, h[: r.rows, :], upper=True)
