"""Products with Q = H1 H2 ..., whose reflectors are below the diagonal of `h`, for one chunk.

A block of them is I - V S^-H V^H, where S is the lower triangle of V^H V with 1 / conj(tau) on its
diagonal. That is the compact WY form, with a triangular solve in place of building its T.
"""

from typing import NamedTuple

from cholsolve.algorithms.chunks import scratch_for
from cholsolve.algorithms.gemm import add_product, subtract_product
from cholsolve.algorithms.qr_panels import tallest
from cholsolve.algorithms.trsm import solve_triangular
from cholsolve.launches import util
from cholsolve.launches.qr import expand_reflectors, finish_reflectors, reflect
from cholsolve.runtime import Plan, View, ceil_div
from cholsolve.runtime.view import PACK_BYTES
from cholsolve.tuning.qr import PANEL
from cholsolve.tuning.table import Table


def aligned_scratch(plan: Plan, purpose: str, like: View, rows: int, cols: int) -> View:
    """Long rows are padded to whole packs, which a product loads with far fewer instructions."""
    pack = PACK_BYTES // like.dtype.itemsize if cols > 2 * PANEL else 1
    return scratch_for(plan, purpose, like, rows, pack * ceil_div(cols, pack))[:, :cols]


class Block(NamedTuple):
    """Products with V^H take `tails`, which is V without its ones, and add those last: a sum that
    starts from one rounds away the small terms."""

    tails: View
    v: View
    s: View


class Reflectors:
    """How the reflectors of `h` are applied: one by one, or in blocks of `width`."""

    def __init__(self, plan: Plan, table: Table, h: View, *, blocked: bool = False) -> None:
        self._plan, self._table, count = plan, table, min(h.rows, h.cols) or 1
        measures = {"reflectors": count, "rows": h.rows}
        self._singly = None if blocked else table.find("reflect", h.dtype, **measures)
        # A block has about a quarter of them at most, which bounds the scratch. A width between
        # two powers of two would leave the products' tiles part empty.
        quarter = PANEL << ceil_div(count, 4 * PANEL).bit_length() - 1
        self.width = count if self._singly else min(tallest(table, h.dtype).reflectors, quarter)
        # For the parts of a split product. They would follow C, which can be far larger than `h`.
        self._room = ceil_div(h.rows * h.cols, 4)

    def apply_block(self, c: View, h: View, tau: View, *, adjoint: bool) -> None:
        """C = Q C, or Q^H C, for reflectors that make one block."""
        plan = self._plan
        with plan.phase("reflect"):
            if self._singly:
                reflect(plan.main, self._singly, c, h, tau, c, adjoint)
                return
            # Named so that the earlier steps of `eigh` can use the same memory.
            v = scratch_for(plan, "work 0", h, h.rows, h.cols)
            block = Block(v, v, scratch_for(plan, "work 2", h, h.cols, h.cols))
            self._start(block, h, tau)
            w = self._project(c, block)
            finish_reflectors(plan.main, block.s, v, tau)
            self._subtract(c, block, w, adjoint)

    def apply_all(self, c: View, h: View, tau: View, *, identity: bool) -> None:
        """C = Q C. With `identity`, C is not read, and becomes the leading columns of Q."""
        if identity and self._singly:
            with self._plan.phase("reflect"):
                reflect(self._plan.main, self._singly, c, h[:, : tau.rows], tau, None, False)
            return
        if identity:
            util.identity(self._plan.main, c)
        for first in reversed(range(0, tau.rows, self.width)):
            these = slice(first, min(first + self.width, tau.rows))
            part = c[first:, first * identity :]  # The identity's earlier columns do not change.
            self.apply_block(part, h[first:, these], tau[these, :], adjoint=False)

    def gather(self, h: View, tau: View, purpose: str) -> Block:
        """A block that can be applied more than once, in scratch of this name."""
        tails, v, s = (
            scratch_for(self._plan, f"{name} of {purpose}", h, rows, h.cols)
            for name, rows in zip(Block._fields, (h.rows, h.rows, h.cols), strict=True)
        )
        self._start(block := Block(tails, v, s), h, tau)
        expand_reflectors(self._plan.main, v, h, tau)
        finish_reflectors(self._plan.main, s, v, tau)
        return block

    def apply_gathered(self, c: View, block: Block) -> None:
        """C = Q^H C."""
        self._subtract(c, block, self._project(c, block), adjoint=True)

    def _start(self, block: Block, h: View, tau: View) -> None:
        """S = V^H V, below its diagonal."""
        tails = block.tails
        expand_reflectors(self._plan.main, tails, h, tau)
        add_product(self._plan, self._table, block.s, tails[: h.cols, :], tails.H, tails)

    def _project(self, c: View, block: Block) -> View:
        """W = V^H C."""
        w = aligned_scratch(self._plan, "work 1", block.s, block.s.rows, c.cols)
        add_product(self._plan, self._table, w, c[: w.rows, :], block.tails.H, c, room=self._room)
        return w

    def _subtract(self, c: View, block: Block, w: View, adjoint: bool) -> None:
        """C -= V S^-1 W, or V S^-H W."""
        plan, table = self._plan, self._table
        solve_triangular(plan, table, w, block.s if adjoint else block.s.H, w, upper=not adjoint)
        subtract_product(plan.main, table, c, c, block.v, w)


def apply_adjoint(plan: Plan, table: Table, c: View, h: View, tau: View) -> None:
    """C = Q^H C, without forming Q. The reflectors may be broadcast."""
    h, tau = (view.broadcast(c.shape[:-2]) for view in (h, tau))
    reflectors = Reflectors(plan, table, h)
    for first in range(0, tau.rows if c.cols else 0, reflectors.width):
        these = slice(first, first + reflectors.width)
        reflectors.apply_block(c[first:, :], h[first:, these], tau[these, :], adjoint=True)
