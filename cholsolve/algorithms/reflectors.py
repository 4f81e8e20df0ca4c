"""Products with Q = H1 H2 ..., whose reflectors are below the diagonal of `h`, for one chunk.

A block of them is I - V S^-H V^H, where S is the lower triangle of V^H V with 1 / conj(tau) on its
diagonal. That is the compact WY form, with a triangular solve in place of building its T.
"""

from cholsolve.algorithms.chunks import scratch_for
from cholsolve.algorithms.gemm import add_product, subtract_product
from cholsolve.algorithms.panels import PANEL
from cholsolve.algorithms.trsm import solve_triangular
from cholsolve.launches.arguments import MAX_EXTENT
from cholsolve.launches.qr import expand_reflectors, finish_reflectors, reflect, reflect_elements
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View, ceil_div
from cholsolve.tuning.qr import QrTall
from cholsolve.tuning.table import Table


class Reflectors:
    """How the reflectors of `h` are applied: one by one, or in blocks of `width`."""

    def __init__(self, plan: Plan, table: Table, h: View, *, blocked: bool = False) -> None:
        self._plan, self._table, count = plan, table, min(h.rows, h.cols)
        measures = {"reflectors": count, "longest": h.rows, "elements": reflect_elements(h.rows)}
        self._singly = None if blocked else table.find("reflect", h.dtype, **measures)
        tall = table.choose_as(QrTall, h.dtype, longest=MAX_EXTENT, elements=MAX_EXTENT)
        # About a quarter of them at most, which bounds the scratch.
        self.width = min(tall.reflectors, PANEL * ceil_div(count or 1, 4 * PANEL))

    def apply_block(self, c: View, h: View, tau: View, *, adjoint: bool) -> None:
        """C = Q C, or Q^H C, for at most `width` reflectors."""
        plan, table = self._plan, self._table
        with plan.phase("reflect"):
            if self._singly:
                reflect(plan.main, self._singly, c, h, tau, adjoint)
                return
            # Named so that the earlier steps of `eigh` can use the same memory.
            v = scratch_for(plan, "work 0", h, h.rows, h.cols)
            s = scratch_for(plan, "work 2", h, h.cols, h.cols)
            w = scratch_for(plan, "work 1", h, h.cols, c.cols)
            expand_reflectors(plan.main, v, h, tau)
            # The ones of V are added last: a sum that starts from one rounds away the small terms.
            add_product(plan, table, s, v[: h.cols, :], v.H, v)
            add_product(plan, table, w, c[: h.cols, :], v.H, c)
            finish_reflectors(plan.main, s, v, tau)
            solve_triangular(plan, table, w, s if adjoint else s.H, w, upper=not adjoint)
            subtract_product(plan.main, table, c, c, v, w)

    def apply_all(self, c: View, h: View, tau: View, *, identity: bool) -> None:
        """C = Q C. If C is the `identity`, a block leaves the columns before it alone."""
        for first in reversed(range(0, tau.rows, self.width)):
            these = slice(first, min(first + self.width, tau.rows))
            part = c[first:, first * identity :]
            self.apply_block(part, h[first:, these], tau[these, :], adjoint=False)
