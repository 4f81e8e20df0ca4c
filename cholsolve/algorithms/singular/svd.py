"""The singular value decomposition. Singular values are a column."""

from typing import NamedTuple

from cholsolve.algorithms.chunks import bounded, chunks, scratch_for
from cholsolve.algorithms.qr import geqrf
from cholsolve.algorithms.reflectors import Reflectors, aligned_scratch
from cholsolve.algorithms.singular.by_eigh import svd_by_eigh
from cholsolve.launches.arguments import INDEX
from cholsolve.launches.svd import Factors, Stored, gesvj, take_exponent
from cholsolve.launches.util import identity
from cholsolve.runtime import DType, Plan, View
from cholsolve.tuning.svd import LARGEST_ORDER, QrFirst
from cholsolve.tuning.table import Table

_WARP_ORDER = 32
SVD_COPIES = 8  # Of A, that its scratch amounts to past Jacobi's method.


class ScaledQr(NamedTuple):
    """A = 2^exponent Q R, as `geqrf` leaves it."""

    h: View
    tau: View
    exponents: View

    @property
    def r(self) -> View:
        return self.h[: self.h.cols, :]


def svd(
    plan: Plan,
    table: Table,
    dtype: DType,
    u: View | None,
    s: View,
    vh: View | None,
    a: View,
    stored: Stored,
    info: View | None,
) -> None:
    """U and V^H may be full or reduced."""
    table, most = chunking(table, dtype, a, SVD_COPIES)
    for source, *factors, status in chunks(plan, dtype, [a], [u, s, vh, info], most):
        decompose(plan, table, Factors(*factors), source, stored, info=status)


def chunking(table: Table, dtype: DType, a: View, copies: int) -> tuple[Table, int | None]:
    """The table for a call whose scratch is this many copies of A, and any limit to a chunk."""
    if table.hands_off("jacobi", dtype, min(a.rows, a.cols)):
        return bounded(table, dtype, a, copies)
    return table.for_batch(a.count), None


def is_tall(table: Table, a: View) -> bool:
    """Whether a QR of its own comes first: no kernel holds A, or most of a block would be idle."""
    if table.hands_off("jacobi", a.dtype, min(a.rows, a.cols)):
        return 8 * a.rows > 9 * a.cols  # It then costs less than the rows would in each step.
    if _WARP_ORDER < a.rows <= LARGEST_ORDER:
        return a.rows >= table.choose_as(QrFirst, a.dtype).at * a.cols
    return a.rows > LARGEST_ORDER


def decompose(
    plan: Plan,
    table: Table,
    factors: Factors,
    a: View,
    stored: Stored = Stored.GENERAL,
    *,
    given: View | None = None,
    kept: View | None = None,
    info: View | None = None,
    qr_first: bool = False,
) -> None:
    """For one chunk. `kept` and `info` are as for `gesvj`. With `given`, A is a copy like those of
    `scaled_copy`, and may be overwritten."""
    if a.rows < a.cols:
        a, factors = a.T, factors.T
    u, s, vh = factors
    if a.cols == 0:
        if u:
            identity(plan.main, u)
    elif qr_first or is_tall(table, a):
        # A = Q R;  R = U1 S V^H;  U = Q [U1 0; 0 I]
        qr = _qr_in_place(plan, table, a, given) if given else scaled_qr(plan, table, a)
        if u:
            identity(plan.main, u)
        of_r = Factors(u and u[: a.cols, : a.cols], s, vh)
        upper = Stored.UPPER_TRIANGLE
        decompose(plan, table, of_r, qr.r, upper, given=qr.exponents, kept=kept, info=info)
        if u:
            Reflectors(plan, table, qr.h).apply_all(u, qr.h, qr.tau, identity=False)
    elif table.hands_off("jacobi", a.dtype, a.cols):
        svd_by_eigh(plan, table, factors, a, stored, given, kept, info)
    else:
        config = table.choose("gesvj", a.dtype, longest=a.rows)
        with plan.phase("jacobi"):
            gesvj(plan.main, config, factors, a, stored, given=given, kept=kept, info=info)


def scaled_qr(plan: Plan, table: Table, a: View) -> ScaledQr:
    """For one chunk that is not wide. NaN or Inf makes all of a matrix's R NaN."""
    return _qr_in_place(plan, table, *scaled_copy(plan, "A", a, by_columns=False))


def _qr_in_place(plan: Plan, table: Table, h: View, exponents: View) -> ScaledQr:
    tau = scratch_for(plan, "tau of A", h, h.cols, 1)
    geqrf(plan, table, h, tau, h)
    return ScaledQr(h, tau, exponents)


def scaled_copy(plan: Plan, name: str, a: View, *, by_columns: bool) -> tuple[View, View]:
    """2^-exponent A, with entries near 1 and laid out as A is; and the exponents. Unless each
    column has its own, NaN or Inf spreads to the whole matrix."""
    like = a if a.row_major else a.T
    copy = aligned_scratch(plan, f"scaled {name}", a, like.rows, like.cols)  # Or QR would pad it.
    copy = copy if a.row_major else copy.T
    exponents = scratch_for(plan, f"exponents of {name}", a, 1, a.cols if by_columns else 1, INDEX)
    with plan.phase("scale"):
        take_exponent(plan.main, copy, exponents, a, spoil=not by_columns)
    return copy, exponents
