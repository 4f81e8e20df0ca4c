"""The tridiagonal form of Hermitian matrices, for one chunk."""

from itertools import pairwise

from cholsolve.algorithms.chunks import scratch_for
from cholsolve.algorithms.gemm import subtract_product
from cholsolve.launches import eigh as kernels
from cholsolve.launches.util import copy
from cholsolve.runtime import DType, Plan, View, ceil_div
from cholsolve.runtime.view import PACK_BYTES
from cholsolve.tuning.config import Config
from cholsolve.tuning.eigh import ResidentTurns, SytrdBlock, SytrdPeers, SytrdResident
from cholsolve.tuning.table import Table

_PANEL = 16  # Each column reads the panel before it, so a wider one would cost more than it saves.
_MOST_PEERS = 32  # A lane hears from each.
_COPIED_BY_BLOCK = 2**14  # Entries, where several blocks copy a matrix.


def tridiagonalize(
    plan: Plan, table: Table, scales: View, source: View, info: View | None
) -> tuple[View, View, View]:
    """Q^H A Q = T, where A is `source` times the `scales` that this finds.

    Returns the two bands of T, the reflectors of Q below a subdiagonal, and their `tau`.
    """
    n, dtype = source.rows, source.dtype
    config, blocks = _reduction(plan, table, dtype, n)
    bands, tau = scratch_for(plan, "bands", scales, 2, n), scratch_for(plan, "tau", source, n, 1)
    if isinstance(config, SytrdResident):
        a = scratch_for(plan, "factor", source, n, n).T
        kernels.sytrd_resident(plan.main, config, source, a, bands, tau, scales, info)
        return bands, a, tau

    # The padding comes first, so that what each panel leaves is made of whole packs.
    padding = -n % (PACK_BYTES // dtype.itemsize)
    padded = scratch_for(plan, "factor", source, n, padding + n).T
    a, copiers = padded[padding:, :], ceil_div(n * n, _COPIED_BY_BLOCK)
    kernels.normalize_hermitian(plan.main, copiers, padded, scales, source, info)
    mail = kernels.panel_mail(plan.main, blocks, padded) if blocks > 1 else None
    # The first panel is the narrow one, so that the rest is soon small enough for one block.
    widest = min(_PANEL, ceil_div(n, 6))
    for first, end in pairwise([0, *reversed(range(n, 0, -widest))]):
        width = end - first
        panel = scratch_for(plan, "work 0", a, 3 * width, padding + n).T
        kernels.sytrd_panel(plan.main, config, blocks, mail, first, padded, panel, bands, tau)
        panel, reflectors = panel[padding:, :], min(end, n - 1) - first
        if blocks > 1:
            copy(plan.main, a[first:, first : first + reflectors].T, panel[first:, :reflectors].T)
        if end == n:
            break
        # A22 -= [V W] [W V]^H
        a22, left, right = a[end:, end:], panel[end:, : 2 * width], panel[end:, width:].H
        subtract_product(plan.main, table, a22, a22, left, right, lower=True)
        finishing = table.choose("sytrd", dtype, n=a22.rows)
        if isinstance(finishing, SytrdResident) and finishing.alone:
            kernels.sytrd_resident(plan.main, finishing, a22, padded, bands, tau, None, None)
            break
    return bands, a, tau


def _reduction(plan: Plan, table: Table, dtype: DType, n: int) -> tuple[Config, int]:
    """The table's first choice that the card has room for, and the blocks of each panel."""
    config = table.choose("sytrd", dtype, n=n)
    if isinstance(config, SytrdResident) and not config.alone:
        sets = plan.resident_limit // ceil_div(n, config.cols)
        if table.batch > table.choose_as(ResidentTurns, dtype).at * sets:
            config = table.only((SytrdPeers, SytrdBlock)).choose("sytrd", dtype, n=n)
    if isinstance(config, SytrdPeers):
        blocks = min(plan.resident_limit // table.batch, n // config.cols, _MOST_PEERS)
        if blocks > 1:
            return config, blocks
        config = table.only(SytrdBlock).choose("sytrd", dtype, n=n)
    return config, 1
