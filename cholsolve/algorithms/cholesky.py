"""Cholesky factorization."""

from cholsolve.algorithms.chunks import chunks
from cholsolve.algorithms.gemm import subtract_product
from cholsolve.launches.potrf import potrf_panel, potrf_small
from cholsolve.launches.support import find_pivot
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config, Table


def cholesky(plan: Plan, table: Table, factor: View, a: View, info: View | None) -> None:
    """Write L to `factor`, where A = L L^H, from the lower triangle of `a`. They may be one."""
    table = table.for_batch(a.count)
    config = table.choose("potrf", factor.dtype, n=a.rows, batch=a.count)
    for source, target, status in chunks(plan, factor.dtype, [a], [factor, info]):
        with plan.phase("factor"):
            if a.rows == 0:
                if status is not None:
                    find_pivot(plan.main, status, source)  # An empty diagonal has none.
            elif config.kernel != "potrf_panel":
                potrf_small(plan.main, config, target, source, status)
            elif not 0 < config.width < a.rows:
                potrf_panel(plan.main, config, target, source, status)
            else:
                _blocked(plan, table, config, target, source, status)


def _blocked(plan: Plan, table: Table, config: Config, l: View, a: View, info: View | None) -> None:
    """Right-looking, with each panel factored while the previous update is still running."""
    urgent, bulk, width = plan.urgent, plan.main, config.width
    urgent.wait(bulk)  # The input is ready.
    for k in range(0, a.rows, width):
        this, onward, below = slice(k, k + width), slice(k, None), slice(k + width, None)
        ahead, rest = slice(k + width, k + 2 * width), slice(k + 2 * width, None)

        # L11 = chol(A11);  L21 = A21 L11^-H
        with plan.phase("panel"):
            potrf_panel(urgent, config, l[onward, onward], a[onward, onward], info, first=k)

        bulk.wait(urgent)  # L21 is final.
        if k + width >= a.rows:
            break
        urgent.wait(bulk)  # The last bulk update also wrote the next panel.

        # A22 -= L21 L21^H, the next panel first.
        for name, lane, rows, cols in (
            ("look-ahead", urgent, below, ahead),
            ("update", bulk, rest, rest),
        ):
            with plan.phase(name):
                subtract_product(
                    lane,
                    table,
                    l[rows, cols],
                    a[rows, cols],
                    l[rows, this],
                    l[cols, this].H,
                    lower=True,
                )
        a = l  # The first update has moved what remains of A.
