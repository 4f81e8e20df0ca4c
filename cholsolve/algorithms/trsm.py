"""Triangular solves and inverses. Every side, triangle and transpose becomes L X = B."""

from cholsolve.algorithms.chunks import chunks, gather_vectors
from cholsolve.algorithms.gemm import is_on_int8, subtract_product
from cholsolve.launches.trsm import trsm
from cholsolve.launches.util import find_pivot, identity
from cholsolve.runtime import Plan, View, ceil_div
from cholsolve.tuning.config import Config
from cholsolve.tuning.gemm import NATIVE_WIDTH
from cholsolve.tuning.table import Table
from cholsolve.tuning.trsm import Int8Columns, TrsmTile


def solve_triangular(
    plan: Plan, table: Table, x: View, a: View, b: View, *, upper: bool, unit_diagonal: bool = False
) -> None:
    """Solve A X = B for triangular A. `b` may be `x`."""
    if x.rows == 0 or x.cols == 0:
        return
    gathered = gather_vectors([a], [b, x])
    a, b, x = gathered or (a, b, x)
    table = table.for_batch(x.count)
    config = table.choose("trsm", x.dtype, n=x.rows, columns=x.cols, gathered=bool(gathered))
    config = _for_int8(table, config, x) or config
    back = slice(None, None, -1)
    for lower, source, target in chunks(plan, x.dtype, [a, b], [x]):
        if upper:  # Reversing the unknowns and the equations makes it lower.
            lower, source, target = lower[back, back], source[back, :], target[back, :]
        with plan.phase("solve"):
            _recursive(plan, table, config, target, lower, source, unit_diagonal)


def _for_int8(table: Table, config: Config, x: View) -> TrsmTile | None:
    """`config` for triangles so small that INT8 does the rest of the work, if it should."""
    if not isinstance(config, TrsmTile) or x.rows <= NATIVE_WIDTH:
        return None
    columns = table.find(Int8Columns.operation, x.dtype)
    if not isinstance(columns, Int8Columns) or x.cols * table.batch < columns.at:
        return None
    half = _half(x.rows, NATIVE_WIDTH)
    wins = is_on_int8(table, x[half:, :], x[:half, :].T)
    return config.but(width=NATIVE_WIDTH) if wins else None


def _half(n: int, width: int) -> int:
    return ceil_div(n, 2 * width) * width


def _recursive(
    plan: Plan, table: Table, config: Config, x: View, l: View, b: View, unit: bool
) -> None:
    """Halve L until one launch can take it, so that most of the work is in large products."""
    if not (isinstance(config, TrsmTile) and 0 < config.width < l.rows):
        trsm(plan.main, config, x, l, b, unit)
        return
    half = _half(l.rows, config.width)
    top, bottom = slice(half), slice(half, None)

    # X1 = L11^-1 B1;  X2 = L22^-1 (B2 - L21 X1)
    _recursive(plan, table, config, x[top, :], l[top, top], b[top, :], unit)
    subtract_product(plan.main, table, x[bottom, :], b[bottom, :], l[bottom, top], x[top, :])
    _recursive(plan, table, config, x[bottom, :], l[bottom, bottom], x[bottom, :], unit)


def find_zero_pivots(plan: Plan, info: View, a: View, x: View) -> None:
    """Set `info` to the 1-based index of the first zero on the diagonal of each A, or to 0."""
    for source, status in chunks(plan, x.dtype, [a], [info]):
        with plan.phase("check"):
            find_pivot(plan.main, status, source)


def inv_lower(plan: Plan, table: Table, x: View, l: View, *, unit_diagonal: bool = False) -> None:
    """X = L^-1. It skips the zeros of the triangle, which leaves n^3/6 multiply-adds."""
    table = table.for_batch(x.count)
    config = table.choose("trsm", x.dtype, n=x.rows, columns=x.cols, gathered=0)
    narrow = _for_int8(table, config, x)
    for lower, target in chunks(plan, x.dtype, [l], [x]):
        with plan.phase("invert"):
            identity(plan.main, target)
            if narrow:
                _invert_rows(plan, table, narrow, target, lower, unit_diagonal, slice(0, x.rows))
            else:
                trsm(plan.main, config, target, lower, target, unit_diagonal, triangular=True)


def _invert_rows(
    plan: Plan, table: Table, config: TrsmTile, x: View, l: View, unit: bool, rows: slice
) -> None:
    """`_recursive` for rows of X = L^-1 from which the earlier ones have been subtracted."""
    while rows.stop - rows.start > config.width:
        # A product takes the zeros of X's triangle too, so its K is about n / 16 at most.
        half = _half(min(rows.stop - rows.start, x.rows // 8), config.width)
        top, rows = slice(rows.start, rows.start + half), slice(rows.start + half, rows.stop)
        _invert_rows(plan, table, config, x, l, unit, top)
        _subtract_rows(plan, table, x[rows, : top.stop], l[rows, top], x[top, : top.stop])
    band = x[rows, : rows.stop]
    trsm(plan.main, config, band, l[rows, rows], band, unit)


def _subtract_rows(plan: Plan, table: Table, c: View, a: View, x: View) -> None:
    """C -= A X, where X ends in a lower triangle. A large diagonal sends the columns that hold it
    back to FP64, so for a tall C the triangle is halved until little of the product is in those."""
    if x.rows <= NATIVE_WIDTH or c.rows < 4 * x.rows:
        subtract_product(plan.main, table, c, c, a, x)
        return
    first, half = x.cols - x.rows, _half(x.rows, NATIVE_WIDTH)
    subtract_product(plan.main, table, c[:, :first], c[:, :first], a, x[:, :first])
    c, x = c[:, first:], x[:, first:]
    _subtract_rows(plan, table, c[:, :half], a[:, :half], x[:half, :half])
    _subtract_rows(plan, table, c, a[:, half:], x[half:, :])


def solve_on_either_side(
    plan: Plan,
    table: Table,
    a: View,
    b: View,
    x: View,
    info: View | None,
    upper: bool,
    trans: str,
    unit: bool,
    left: bool,
    rows: bool,
) -> None:
    # X op(A) = B is op(A)^T X^T = B^T, and each transpose changes the triangle.
    if rows:
        b, x = b.T, x.T
    if info is not None:
        find_zero_pivots(plan, info, a, x)
    a, upper = a.op(trans), upper ^ (trans != "N")
    if not left:
        a, upper = a.T, not upper
    solve_triangular(plan, table, x, a, b, upper=upper, unit_diagonal=unit)


def inv_triangular(
    plan: Plan, table: Table, a: View, inverse: View, info: View | None, upper: bool, unit: bool
) -> None:
    if upper:  # The inverse of the transpose is the transpose of the inverse.
        a, inverse = a.T, inverse.T
    if info is not None:
        find_zero_pivots(plan, info, a, inverse)
    inv_lower(plan, table, inverse, a, unit_diagonal=unit)
