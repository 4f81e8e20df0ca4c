"""The polar decomposition, from the SVD. QDWH's own factor is not orthonormal at low rank."""

from cholsolve.algorithms.chunks import chunks, scratch_for
from cholsolve.algorithms.gemm import product
from cholsolve.algorithms.singular.svd import SVD_COPIES, chunking, decompose
from cholsolve.launches.arguments import INDEX
from cholsolve.launches.cholesky import mirror
from cholsolve.launches.matrix_functions import scale_columns
from cholsolve.launches.svd import Factors, real_of, restore_exponent
from cholsolve.runtime import Plan, View
from cholsolve.tuning.table import Table


def polar(
    plan: Plan, table: Table, u: View, p: View, a: View, info: View | None, left: bool
) -> None:
    """With A = W S V^H: U = W V^H, and P = V S V^H, or on the left W S W^H."""
    table, most = chunking(table, u.dtype, a, SVD_COPIES + 2)
    k, one = min(a.rows, a.cols), u.dtype.type(1)
    for source, unitary, root, status in chunks(plan, u.dtype, [a], [u, p, info], most):
        w, vh = (
            scratch_for(plan, "U", source, a.rows, k),
            scratch_for(plan, "Vh", source, k, a.cols),
        )
        s = scratch_for(plan, "S", source, k, 1, real_of(u.dtype))
        exponents = scratch_for(plan, "exponents of S", source, 1, 1, INDEX)
        if k:
            decompose(plan, table, Factors(w, s, vh), source, kept=exponents, info=status)
        product(plan, table, unitary, w, vh, one, None)

        # P^T = conj(V) S V^T
        vectors, target = (w, root) if left else (vh.T, root.T)
        scaled = scratch_for(plan, "factor", source, p.rows, k)  # With which the SVD has finished.
        scale_columns(plan.main, scaled, vectors, s)
        product(plan, table, target, scaled, vectors.H, one, None)
        mirror(plan.main, root)
        if k:
            restore_exponent(plan.main, root, None, exponents)
