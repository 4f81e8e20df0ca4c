"""LU with partial pivoting, its solves and the determinant. Pivots are columns of integers,
which count rows from `origin`."""

from cholsolve.algorithms.chunks import chunks, distinct, gather_vectors, scratch_for
from cholsolve.algorithms.gemm import subtract_product
from cholsolve.algorithms.look_ahead import look_ahead
from cholsolve.algorithms.trsm import find_zero_pivots, solve_triangular
from cholsolve.launches import lu as kernels
from cholsolve.launches.arguments import INDEX, MAX_EXTENT
from cholsolve.launches.util import copy, identity
from cholsolve.runtime import DType, Plan, View, ceil_div
from cholsolve.runtime.view import PACK_BYTES
from cholsolve.tuning.lu import GesvThread, InRegisters, LuLookAhead, LuPanel, LuResident, LuTall
from cholsolve.tuning.table import Table


def lu_factor(
    plan: Plan,
    table: Table,
    lu: View,
    piv: View,
    a: View,
    info: View | None = None,
    origin: int = 0,
) -> None:
    """P A = L U. `piv` is dense, and `lu` may have the padded order. `info` gets the first zero
    pivots."""
    table, n = table.for_batch(a.count), a.rows
    small = table.find("getrf", lu.dtype, n=n)
    config = small or table.choose("lu", lu.dtype, n=n, longest=n)
    width = config.width if isinstance(config, InRegisters) else 0
    if width and table.batch > table.choose_as(LuLookAhead, lu.dtype).at:
        width = 0
    # Past a warp, the kernels work on contiguous rows.
    by_rows, by_columns = (view.col_stride == lu.dtype.itemsize for view in (lu, lu.T))
    whole = one_block(table, lu.dtype, n) if by_rows or by_columns else None
    for source, target, swaps, status in chunks(plan, lu.dtype, [a], [lu, piv, info]) if n else ():
        with plan.phase("factor"):
            if small:
                kernels.getrf(plan.main, small, target, swaps, source, status, origin)
            elif whole and by_rows:
                kernels.lu_block(plan.main, whole, target, swaps, source, status, origin=origin)
            elif whole:
                work = scratch_for(plan, "factor", target, n, n)
                kernels.lu_block(
                    plan.main, whole, work, swaps, source, status, origin=origin, by_columns=target
                )
            elif target.rows == (order := _padded_order(table, lu.dtype, n)) and by_rows:
                _Blocked(plan, table, target, swaps, origin).factor(source, width)
            else:
                padded = scratch_for(plan, "padded", target, order, order)
                _Blocked(plan, table, padded, swaps, origin).factor(source, width)
                copy(plan.main, target, padded[:n, :n])
    if info is not None and not (n and (small or whole)):
        find_zero_pivots(plan, info, lu[:n, :n], lu)


def one_block(table: Table, dtype: DType, n: int) -> LuPanel | None:
    """The kernel, if a block takes each whole matrix."""
    if table.find("getrf", dtype, n=n):
        return None
    config = table.choose("lu", dtype, n=n, longest=n)
    return config if isinstance(config, LuPanel) and config.takes_whole(n) else None


def _padded_order(table: Table, dtype: DType, n: int) -> int:
    """Rows that are not aligned cost products and solves more than a copy does."""
    if n <= 32 or n * dtype.itemsize % PACK_BYTES == 0:
        return n
    return n if one_block(table, dtype, n) else 32 * ceil_div(n, 32)


class _Blocked:
    """LU of one chunk of matrices that take several launches, in the corner of `padded`."""

    def __init__(
        self, plan: Plan, table: Table, padded: View, pivots: View, origin: int = 0
    ) -> None:
        self.plan, self.table, self.padded, self.pivots = plan, table, padded, pivots
        self.lu, self.origin = padded[: pivots.rows, : pivots.rows], origin
        self.resident = kernels.ResidentPanels(plan)

    def factor(self, a: View, width: int) -> None:
        """With look-ahead by panels of `width`, unless that is 0."""
        n, whole, backwards = a.rows, slice(0, a.rows), self.padded[::-1, ::-1]
        # diag(A, I). Only the updates see the padding, so no pivot is ever taken from it.
        copy(self.plan.main, self.lu, a)
        for margin in backwards[:-n, :], backwards[:, :-n]:
            identity(self.plan.main, margin)
        if not 0 < width < n:
            self.recursive(whole, whole)
            return

        def update(panel: slice, cols: slice) -> None:
            if cols.start == panel.stop:
                self.swap(panel, cols)
            else:  # The bulk of the update also takes the swaps in L, which nothing waits for.
                self.swap(panel, whole, but=slice(panel.start, cols.start))
            self.update(panel, cols)

        look_ahead(self.plan, n, width, lambda panel: self.recursive(panel, panel), update)
        last = (n - 1) // width * width
        self.swap(slice(last, n), slice(0, last))

    def recursive(self, cols: slice, band: slice) -> None:
        """Factor `cols`, which are up to date, by halving them. Rows are swapped within `band`."""
        first, count = cols.start, cols.stop - cols.start
        config = self.kernel_for(self.lu.rows - first)
        if count > config.cols:
            middle = first + ceil_div(count, 2 * config.cols) * config.cols
            left, right = slice(first, middle), slice(middle, cols.stop)
            self.recursive(left, band)
            with self.plan.phase("update"):
                self.update(left, right)
            self.recursive(right, band)
            return
        panel, pivots, top = self.lu[first:, cols], self.pivots[cols, :], self.origin + first
        with self.plan.phase("panel"):
            if isinstance(config, LuPanel):
                kernels.lu_panel(self.plan.main, config, panel, pivots, None, top)
            elif isinstance(config, LuResident):
                self.resident.launch(config, panel, pivots, top)
            else:
                kernels.lu_tall(self.plan.main, config, panel, pivots, top)
            self.swap(cols, band, but=cols)

    def kernel_for(self, rows: int) -> LuPanel | LuResident | LuTall:
        table, dtype, n = self.table, self.lu.dtype, self.lu.rows
        config = table.choose("lu", dtype, n=n, longest=rows)
        if isinstance(config, LuResident) and not self.resident.fits(config, rows):
            # One block may hold a panel that was only to be spread.
            alone = config.spread and table.only(LuPanel).find("lu", dtype, n=n, longest=rows)
            config = alone or table.choose("lu", dtype, n=MAX_EXTENT, longest=MAX_EXTENT)
        assert isinstance(config, LuPanel | LuResident | LuTall)
        return config

    def swap(self, panel: slice, cols: slice, but: slice = slice(0, 0)) -> None:
        kernels.swap_rows(self.plan.main, self.lu, self.pivots, panel, cols, but, self.origin)

    def update(self, panel: slice, cols: slice) -> None:
        # U12 = L11^-1 A12;  A22 -= L21 U12
        plan, table, lu, below = self.plan, self.table, self.padded, slice(panel.stop, None)
        if cols.start < cols.stop == self.lu.cols:
            cols = slice(cols.start, None)
        u, rest = lu[panel, cols], lu[below, cols]
        solve_triangular(plan, table, u, lu[panel, panel], u, upper=False, unit_diagonal=True)
        subtract_product(plan.main, table, rest, rest, lu[below, panel], u)


def factor_columns(plan: Plan, table: Table, lu: View, pivots: View, a: View) -> None:
    """The first step of a large LU by itself, on one chunk of tall matrices with a multiple of 32
    columns. `pivots` has as many rows as `a`."""
    copy(plan.main, lu, a)
    columns = slice(0, a.cols)
    _Blocked(plan, table.for_batch(a.count), lu, pivots).recursive(columns, columns)


def room_for_factors(plan: Plan, table: Table, a: View, dtype: DType) -> tuple[View, View]:
    """Scratch for the factors, at the padded order, and the pivots of at most one chunk."""
    order = _padded_order(table.for_batch(a.count), dtype, a.rows)
    lu = scratch_for(plan, "factor", a, order, order, dtype)
    return lu, scratch_for(plan, "pivots", a, a.rows, 1, INDEX)


def determinant(plan: Plan, table: Table, values: View, logarithms: View | None, a: View) -> None:
    """The sign and log |det A|, or without `logarithms` det A."""
    table = table.for_batch(a.count)
    small = table.find("getrf", values.dtype, n=a.rows) if a.rows else None
    for source, value, logarithm in chunks(plan, values.dtype, [a], [values, logarithms]):
        if small:
            with plan.phase("factor"):
                kernels.getrf_det(plan.main, small, value, logarithm, source)
        else:
            lu, pivots = room_for_factors(plan, table, source, value.dtype)
            lu_factor(plan, table, lu, pivots, source)
            kernels.determinant(plan.main, value, logarithm, lu[: a.rows, : a.rows], pivots)


def lu_solve(
    plan: Plan,
    table: Table,
    x: View,
    lu: View,
    piv: View,
    b: View | None,
    trans: str = "N",
    origin: int = 0,
) -> None:
    """Solve op(A) X = B, where P A = L U. A `b` of None is the identity."""
    if x.rows == 0 or x.cols == 0:
        return
    config = table.find("gesv", x.dtype, n=x.rows, columns=x.cols)
    # Gathered vectors share one reading of their factors, which a thread hardly notices.
    gathered = b and not isinstance(config, GesvThread) and gather_vectors([lu, piv], [b, x])
    operands = gathered or (lu, piv, b, x)
    size = {"n": x.rows, "columns": operands[-1].cols}
    config = table.find("gesv", x.dtype, **size) or table.find("getrs", x.dtype, **size)
    if config is None:
        solve_in_steps(plan, table, x, lu, piv, b, trans, origin)
        return
    dtypes = [x.dtype, INDEX, x.dtype]
    for factors, swaps, source, target in chunks(plan, dtypes, operands[:3], operands[3:]):
        with plan.phase("solve"):
            kernels.getrs(plan.main, config, target, factors, swaps, source, trans, origin)


def solve_in_steps(
    plan: Plan, table: Table, x: View, lu: View, piv: View, b: View | None, trans: str, origin: int
) -> None:
    """The same for any order and columns, by a permutation and two triangular solves."""
    if trans == "N":
        # X = U^-1 L^-1 P B
        for source, swaps, target in chunks(plan, [x.dtype, INDEX], [b, piv], [x]):
            _permute(plan, target, source, swaps, origin, undo=False)
        solve_triangular(plan, table, x, lu, x, upper=False, unit_diagonal=True)
        solve_triangular(plan, table, x, lu, x, upper=True)
        return
    # X = P^T op(L)^-1 op(U)^-1 B
    assert b is not None
    solve_triangular(plan, table, x, lu.op(trans), b, upper=False)
    solve_triangular(plan, table, x, lu.op(trans), x, upper=True, unit_diagonal=True)
    for swaps, target in chunks(plan, INDEX, [piv], [x]):
        solved = scratch_for(plan, "unpermuted", target, x.rows, x.cols)
        copy(plan.main, solved, target)
        _permute(plan, target, solved, swaps, origin, undo=True)


def _permute(plan: Plan, x: View, b: View | None, pivots: View, origin: int, undo: bool) -> None:
    sources = scratch_for(plan, "sources", distinct(pivots), x.rows, 1)
    with plan.phase("permute"):
        kernels.trace_rows(plan.main, sources, distinct(pivots), origin, undo)
        kernels.gather_rows(plan.main, x, b, sources.broadcast(x.shape[:-2]))
