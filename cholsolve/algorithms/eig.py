"""The general eigenproblem. Eigenvalues are a column."""

from cholsolve.algorithms.chunks import chunks, scratch_for
from cholsolve.launches.eig import geev
from cholsolve.runtime import DType, Plan, View
from cholsolve.tuning.eig import Geev
from cholsolve.tuning.table import Table


def eig(
    plan: Plan, table: Table, dtype: DType, w: View, v: View | None, a: View, info: View | None
) -> None:
    """A V = V diag(w). `w` and `v` are dense and complex."""
    if 0 in w.shape:
        return
    config = table.choose_as(Geev, dtype, n=a.rows)
    outside = max(0, 1 + (v is not None) - config.resident)
    for source, values, vectors, status in chunks(plan, dtype, [a], [w, v, info]):
        scratch = scratch_for(plan, "schur form", source, outside * a.rows, a.rows)
        with plan.phase("iterate"):
            geev(plan.main, config, values, vectors, source, scratch, status)
