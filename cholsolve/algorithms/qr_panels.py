"""The QR of a panel: by one block, by resident blocks, or by TSQR. All give LAPACK's reflectors."""

from cholsolve.algorithms.chunks import scratch_for
from cholsolve.launches import qr as kernels
from cholsolve.launches.arguments import MAX_EXTENT
from cholsolve.runtime import DType, Plan, View, ceil_div
from cholsolve.tuning.config import Config
from cholsolve.tuning.qr import MOST_RESIDENT, PANEL, QrPanel, QrResident, Slab
from cholsolve.tuning.table import Table


def config_for(table: Table, dtype: DType, rows: int, cols: int) -> Config:
    return table.choose("qr", dtype, rows=rows, columns=cols, longest=max(rows, cols))


def tallest(table: Table, dtype: DType) -> QrPanel:
    """The configuration that has no limits."""
    measures = dict.fromkeys(("rows", "columns", "longest"), MAX_EXTENT)
    return table.choose_as(QrPanel, dtype, **measures)


def panel_config(plan: Plan, table: Table, h: View) -> Config:
    """The kernel that takes all of `h`, or else the one for its first columns."""
    config = config_for(table, h.dtype, h.rows, h.cols)
    if not isinstance(config, Slab) or (h.cols <= config.cols and _one_block(config, h)):
        return config
    narrow = config_for(table, h.dtype, max(h.rows, PANEL + 1), min(h.cols, PANEL))
    if _one_block(narrow, h):
        return narrow
    # A wide panel saves launches, but spreads over more blocks. Half the card is left for updates.
    if h.cols > PANEL and _resident(config, h, plan.resident_limit // (2 * table.batch)):
        return config
    if isinstance(narrow, QrPanel) or _resident(narrow, h, plan.resident_limit):
        return narrow
    return tallest(table, h.dtype)


def _one_block(config: Config, h: View) -> bool:
    return isinstance(config, QrPanel) and h.rows <= config.rows


def _resident(config: Config, h: View, blocks: int) -> bool:
    most = min(blocks, MOST_RESIDENT)
    return isinstance(config, QrResident) and kernels.resident_blocks(config, h) <= most


def takes(config: Config, h: View) -> bool:
    """Whether the kernel that `panel_config` gave takes all of `h`."""
    if isinstance(config, QrPanel) and h.rows > config.rows:
        return h.cols <= PANEL  # A wider leaf of TSQR would shrink too little.
    return not isinstance(config, Slab) or h.cols <= config.cols


def factor_panel(
    plan: Plan, table: Table, config: Config, h: View, tau: View, a: View, level: int = 0
) -> None:
    """`a` may be `h`. Past `level` 0, both are a stack of TSQR."""
    head = 1 << (h.cols - 1).bit_length()
    stacked = head if level else 1
    if isinstance(config, QrResident):
        kernels.qr_resident(plan.main, config, h, tau, a, stacked)
    elif not isinstance(config, QrPanel):
        kernels.qr_warp(plan.main, config, a, tau, h)
    elif h.rows <= config.rows:
        kernels.qr_panel(plan.main, config, h, tau, a, stacked)
    else:
        # A = D S, where D = diag(I, Q1, Q2, ...) has orthonormal columns, and the stack S is the
        # first rows of A over R1, R2, ... So A has the R and tau of S, and the reflectors D V.
        rows = head * (1 + ceil_div(h.rows - head, config.rows))
        stack = scratch_for(plan, f"stack {level}", h, rows, h.cols)
        scalars = scratch_for(plan, f"tau of leaves {level}", h, rows, 1)
        kernels.factor_leaves(plan.main, config, h, scalars, stack, a, head, stacked)
        # qr_warp would read the entries that a stack leaves out.
        above = panel_config(plan, table, stack if rows > PANEL else h[: PANEL + 1, :])
        factor_panel(plan, table, above, stack, tau, stack, level + 1)
        kernels.reflect_leaves(plan.main, config, h, scalars, stack, head, stacked)
