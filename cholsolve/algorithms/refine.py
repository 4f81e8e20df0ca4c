"""The steps of iterative refinement, between which the host reads each matrix's verdict."""

from cholsolve.algorithms.chunks import chunks, scratch_like
from cholsolve.algorithms.gemm import product
from cholsolve.launches import refine as kernels
from cholsolve.launches.cholesky import mirror
from cholsolve.launches.util import convert
from cholsolve.runtime import Plan, Scalar, View
from cholsolve.tuning.table import Table


def narrow(plan: Plan, table: Table, a: View, single: View, norms: View, read: str) -> None:
    """Round A to single precision. If only its "lower" or "upper" triangle is `read`, first fill in
    the other."""
    for matrix, rounded, sums in chunks(plan, a.dtype, [], [a, single, norms]):
        with plan.phase("narrow"):
            if read != "all":
                mirror(plan.main, matrix.T if read == "upper" else matrix)
            kernels.narrow_rows(plan.main, rounded, sums, matrix)


def spread(plan: Plan, table: Table, source: View, target: View) -> None:
    """Copy to any dtype, and to a batch to which the source's broadcasts."""
    for old, new in chunks(plan, source.dtype, [source.broadcast(target.shape[:-2])], [target]):
        convert(plan.main, new, old)


def step(
    plan: Plan,
    table: Table,
    a: View,
    norms: View,
    b: View,
    x: View,
    dx: View,
    iterations: View,
    number: Scalar,
    first: bool,
) -> None:
    """X += dX; then judge R = B - A X, which replaces dX."""
    table, one = table.for_batch(x.count), x.dtype.type(1)
    inputs = [view.broadcast(x.shape[:-2]) for view in (a, norms, b)]
    for views in chunks(plan, [a.dtype, norms.dtype, b.dtype], inputs, [x, dx, iterations]):
        matrix, sums, rhs, solution, single, verdicts = views
        with plan.phase("refine"):
            kernels.correct(plan.main, solution, single, verdicts, first)
            convert(plan.main, r := scratch_like(plan, "residual", solution, x.dtype), rhs)
            product(plan, table, r, matrix, solution, -one, one)
            kernels.judge(plan.main, verdicts, single, r, solution, sums, number)


def move(plan: Plan, table: Table, packed: View, whole: View, offsets: View, back: bool) -> None:
    """Gather one chunk of matrices from these offsets in `whole`, or put them `back`."""
    kernels.move_matrices(plan.main, packed, whole, offsets, back)
