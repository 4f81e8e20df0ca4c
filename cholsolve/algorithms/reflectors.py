"""Products with Q = H1 H2 ..., whose reflectors are below the diagonal of `h`, for one chunk.

A block of them is I - V S^-1 V^H, where S is the upper triangle of V^H V with 1 / tau on its
diagonal. That is the compact WY form, with a triangular solve in place of building its T.
"""

from cholsolve.algorithms.chunks import scratch_for
from cholsolve.algorithms.gemm import deep_product, subtract_product
from cholsolve.algorithms.triangular import solve_triangular
from cholsolve.launches.arguments import MAX_EXTENT, ceil_div
from cholsolve.launches.qr import expand_reflectors, invert_tau
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


def block_width(table: Table, h: View) -> int:
    """The reflectors in a block: for a small matrix a quarter, which bounds the scratch."""
    widest = table.choose("qr", h.dtype, longest=MAX_EXTENT, elements=MAX_EXTENT).width
    return min(widest, 32 * ceil_div(min(h.rows, h.cols) or 1, 4 * 32))


def apply_block(plan: Plan, table: Table, c: View, h: View, tau: View, *, adjoint: bool) -> None:
    """C = Q C, or Q^H C."""
    v = scratch_for(plan, "reflectors", h, h.rows, h.cols)
    s = scratch_for(plan, "coupling", h, h.cols, h.cols)
    w = scratch_for(plan, "weights", h, h.cols, c.cols)
    with plan.phase("reflect"):
        expand_reflectors(plan.main, v, h, tau)
        deep_product(plan, table, s, v.H, v)
        invert_tau(plan.main, s, tau)
        deep_product(plan, table, w, v.H, c)
        solve_triangular(plan, table, w, s.H if adjoint else s, w, upper=not adjoint)
        subtract_product(plan.main, table, c, c, v, w)


def apply_q(plan: Plan, table: Table, c: View, h: View, tau: View, *, identity: bool) -> None:
    """C = Q C. If C is the `identity`, a block leaves the columns before it alone."""
    width = block_width(table, h)
    for first in reversed(range(0, tau.rows, width)):
        these = slice(first, min(first + width, tau.rows))
        part = c[first:, first * identity :]
        apply_block(plan, table, part, h[first:, these], tau[these, :], adjoint=False)
