"""Cholesky factorization, and what is done with a factor."""

import numpy as np

from cholsolve.algorithms.chunks import chunks, scratch_like
from cholsolve.algorithms.gemm import add_product, is_on_int8, product, subtract_product
from cholsolve.algorithms.int8 import int8_product
from cholsolve.algorithms.look_ahead import look_ahead
from cholsolve.algorithms.trsm import inv_lower, solve_triangular
from cholsolve.launches import cholesky as kernels
from cholsolve.launches.gemm import SplitRows, split_fp16, subtract_fp16
from cholsolve.launches.util import find_pivot
from cholsolve.runtime import DType, Plan, Scalar, View, ceil_div
from cholsolve.tuning.cholesky import PotrfPanel
from cholsolve.tuning.gemm import NATIVE_WIDTH, GemmInt8
from cholsolve.tuning.table import Table
from cholsolve.tuning.trsm import TrsmTile

# X^H X goes in this many bands of rows, each of which skips the zeros above it. More would waste
# less (3 / _BANDS of the work), but leave each launch too few tiles.
_BANDS = 16


def cholesky(
    plan: Plan, table: Table, factor: View, a: View, info: View | None, upper: bool = False
) -> None:
    """A = L L^H from the lower triangle, or U^H U from the upper. `factor` may be `a`."""
    if upper:  # A^T = U^T (U^T)^H
        a, factor = a.T, factor.T
    table = table.for_batch(a.count)
    config = table.choose("potrf", factor.dtype, n=a.rows, batch=a.count)
    for source, target, status in chunks(plan, factor.dtype, [a], [factor, info]):
        with plan.phase("factor"):
            if a.rows == 0:
                if status is not None:
                    find_pivot(plan.main, status, source)  # An empty diagonal has none.
            elif not isinstance(config, PotrfPanel):
                kernels.potrf_small(plan.main, config, target, source, status)
            elif not 0 < config.width < a.rows:
                kernels.potrf_panel(plan.main, config, target, source, status)
            elif config.fp16_updates:
                _blocked_fp16(plan, config, target, source, status)
            elif config.int8_updates:
                _blocked_int8(plan, config, target, source, status)
            else:
                _blocked(plan, table, config, target, source, status)


def _blocked(
    plan: Plan, table: Table, config: PotrfPanel, l: View, a: View, info: View | None
) -> None:
    def latest(panel: slice) -> View:
        return l if panel.start else a  # The first update moves what remains of A.

    def factor(panel: slice) -> None:
        # L11 = chol(A11);  L21 = A21 L11^-H
        k = panel.start
        kernels.potrf_panel(plan.main, config, l[k:, k:], latest(panel)[k:, k:], info, first=k)

    def update(panel: slice, cols: slice) -> None:
        # A22 -= L21 L21^H
        part = slice(cols.start, None), cols
        left, right = l[cols.start :, panel], l[cols, panel].H
        subtract_product(plan.main, table, l[part], latest(panel)[part], left, right, lower=True)

    look_ahead(plan, a.rows, config.width, factor, update)


def _blocked_int8(plan: Plan, config: PotrfPanel, l: View, a: View, info: View | None) -> None:
    """The same on INT8, where panels are halved too. The error in entry (i, j) counts relative to
    rows i and j of the factor, so the products need no guard."""
    native, one = config.but(width=NATIVE_WIDTH), l.dtype.type(1)

    def latest(panel: slice) -> View:
        return l if panel.start else a

    def factor(panel: slice) -> None:
        k, count = panel.start, panel.stop - panel.start
        if count <= native.width:
            kernels.potrf_panel(plan.main, native, l[k:, k:], latest(panel)[k:, k:], info, first=k)
            return
        middle = k + ceil_div(count, 2 * native.width) * native.width
        left, right = slice(k, middle), slice(middle, panel.stop)
        factor(left)
        update(left, right)
        factor(right)

    def update(panel: slice, cols: slice) -> None:
        part = slice(cols.start, None), cols
        operands = l[part], l[cols.start :, panel], l[cols, panel].H, latest(panel)[part]
        int8_product(plan, GemmInt8(), *operands, -one, one, lower=True, guarded=False)

    look_ahead(plan, a.rows, config.width, factor, update)


def _blocked_fp16(plan: Plan, config: PotrfPanel, l: View, a: View, info: View | None) -> None:
    """The same with two-term FP16. A panel's terms are kept in its mirror image above the diagonal,
    which is the right size and would otherwise only hold zeros."""
    width = config.width
    # Two columns, since a panel is split while the one before is still in use.
    scales = plan.scratch_view("row scales", (*l.shape[:-2], 2, l.rows), np.dtype(np.float32)).T

    def latest(panel: slice) -> View:
        return l if panel.start else a

    def split(panel: slice) -> SplitRows:
        turn = panel.start // width % 2
        return SplitRows(l[panel, :].T, scales[:, turn : turn + 1])

    def clear_before(k: int) -> None:
        """Once the panel at k is final, both updates by the one before it are done."""
        kernels.clear_mirror(plan.main, l[max(0, k - width) : k, k:])

    def factor(panel: slice) -> None:
        k, below = panel.start, slice(panel.stop, None)
        kernels.potrf_panel(plan.main, config, l[k:, k:], latest(panel)[k:, k:], info, first=k)
        split_fp16(plan.main, split(panel)[below], l[below, panel])

    def update(panel: slice, cols: slice) -> None:
        if cols.start > panel.stop:  # Not the look-ahead, which the next panel waits for.
            clear_before(panel.start)
        rows, l21 = slice(cols.start, None), split(panel)
        subtract_fp16(plan.main, l[rows, cols], latest(panel)[rows, cols], l21[rows], l21[cols])

    look_ahead(plan, a.rows, width, factor, update)
    clear_before((a.rows - 1) // width * width)


def cho_solve(
    plan: Plan, table: Table, x: View, factor: View, b: View, upper: bool = False
) -> None:
    """Solve L L^H X = B. `b` may be `x`."""
    l = factor.H if upper else factor
    solve_triangular(plan, table, x, l, b, upper=False)
    solve_triangular(plan, table, x, l.H, x, upper=True)


def cho_inverse(plan: Plan, table: Table, inverse: View, factor: View, upper: bool) -> None:
    """(L L^H)^-1 = X^H X, with X = L^-1. `factor` may be `inverse`."""
    if upper:  # The inverse of the transpose is the transpose of the inverse.
        factor, inverse = factor.T, inverse.T
    table, n = table.for_batch(inverse.count), inverse.rows
    config = table.choose("trsm", inverse.dtype, n=n, columns=n, gathered=0)
    tile = config.rows if isinstance(config, TrsmTile) else n or 1
    by_digits = n > 2 * NATIVE_WIDTH and is_on_int8(table, inverse[:NATIVE_WIDTH, :], factor)
    tile = NATIVE_WIDTH if by_digits else tile
    height = tile * ceil_div(n or 1, _BANDS * tile)
    for lower, target in chunks(plan, inverse.dtype, [factor], [inverse]):
        x = scratch_like(plan, "inverse factor", target, target.dtype)
        # X^H X inverts L L^H well only if X L - I is small, so solve that and not L X = I.
        back = slice(None, None, -1)
        inv_lower(plan, table, x.T[back, back], lower.T[back, back])
        for top in range(0, n, height):
            band, onward, leading = slice(top, top + height), slice(top, None), slice(top + height)
            left, right, one = x[onward, band].H, x[onward, leading], x.dtype.type(1)
            # A large diagonal would send the whole sum back to FP64, so its rows go apart.
            k, part = height if by_digits else n, target[band, leading]
            product(plan, table, part, left[:, :k], right[:k, :], one, None)
            if top + k < n:
                add_product(plan, table, part, part, left[:, k:], right[k:, :])
        kernels.mirror(plan.main, target)


def logdet(plan: Plan, table: Table, logdet: View, factor: View, dtype: DType) -> None:
    for lower, target in chunks(plan, dtype, [factor], [logdet]):
        kernels.logdet(plan.main, target, lower)


def cho_update(
    plan: Plan,
    table: Table,
    new: View,
    factor: View,
    v: View,
    info: View | None,
    upper: bool,
    downdate: bool,
) -> None:
    """The lower factor of L L^H + V V^H, or of L L^H - V V^H."""
    if upper:  # U^T is the lower factor of conj(A).
        factor, new, v = factor.T, new.T, v.conj()
    for source, vectors, target, status in chunks(plan, new.dtype, [factor, v], [new, info]):
        with plan.phase("rotate"):
            for first in range(0, v.cols or 1, kernels.VECTORS):
                end = first + kernels.VECTORS
                latest, part = target if first else source, vectors[:, first:end]
                kernels.update(plan.main, target, latest, part, downdate, end >= v.cols)
        if status is not None:
            find_pivot(plan.main, status, target, nan=True)


def refactor_with_jitter(
    plan: Plan,
    table: Table,
    factor: View,
    jitter: View,
    info: View,
    a: View,
    indices: View,
    scale: Scalar,
    upper: bool,
) -> None:
    """Factor A + scale mean(diag A) I again for some matrices, at most one chunk of them.

    `indices` has a row for each (kernels/cholesky/jitter.cuh), and so has `info`. `factor` and
    `jitter` are dense.
    """
    # Every retry uses the kernel of the whole batch, so that equal matrices give equal results.
    table = table.for_batch(a.count)
    if upper:
        a, factor = a.T, factor.T
    work = plan.scratch_view("jittered", (indices.rows, a.rows, a.rows), a.dtype)
    with plan.phase("gather"):
        kernels.gather_with_jitter(plan.main, work, jitter, a, indices, scale)
    cholesky(plan, table, work, work, info)
    with plan.phase("scatter"):
        kernels.scatter(plan.main, factor, work, indices)
