"""The Hermitian eigenproblem, from the lower triangle. Eigenvalues are a column."""

from dataclasses import replace

from cholsolve.algorithms.chunks import bounded, chunks, scratch_for
from cholsolve.algorithms.gemm import product
from cholsolve.algorithms.reflectors import Reflectors
from cholsolve.algorithms.tridiagonal import tridiagonalize
from cholsolve.launches import eigh as kernels
from cholsolve.launches.util import convert
from cholsolve.runtime import DType, Plan, View, ceil_div
from cholsolve.runtime.view import PACK_BYTES, dense
from cholsolve.tuning.eigh import (
    LARGEST_BLOCK_MERGE,
    JacobiValues,
    Leaf,
    MergeBlock,
    SharedEigenvalues,
)
from cholsolve.tuning.table import Table

_SMALL = 128  # Up to this order a chunk is limited only by its count.
_COPIES = 3  # Of A, that the scratch of `eigh` amounts to at most.
_ROOT_LANES = 8  # With more, adding up their sums takes as long as they save.


def eigh(
    plan: Plan,
    table: Table,
    dtype: DType,
    w: View,
    v: View | None,
    a: View,
    info: View | None,
    upper: bool = False,
) -> None:
    """A = V diag(w) V^H. `w` and `v` are dense."""
    if 0 in w.shape:
        return
    (table, most), a = chunking(table, dtype, a), a.H if upper else a
    bisects = v is None and a.rows > table.choose_as(JacobiValues, dtype).at
    if not bisects and table.find("syev", dtype, n=a.rows):
        _jacobi(plan, table, dtype, w, v, a, info)
        return
    for source, values, vectors, status in chunks(plan, dtype, [a], [w, v, info], most):
        n, scales = a.rows, scratch_for(plan, "scales", values, 1, 1)
        with plan.phase("tridiagonalize"):
            bands, work, tau = tridiagonalize(plan, table, scales, source, status)
        if vectors is None:
            with plan.phase("bisect"):
                # Two lanes would find one bit in a step, as one does.
                lanes = _lanes(table, values, 32)
                kernels.bisect(plan.main, lanes if lanes > 2 else 1, values, bands, scales)
            continue

        real = vectors if dtype.kind == "f" else scratch_for(plan, "real vectors", values, n, n)
        with plan.phase("divide and conquer"):
            _divide_and_conquer(plan, table, values, real, bands, scales, status)
        if real is not vectors:
            convert(plan.main, vectors, real)
        # For a smaller matrix, one block of reflectors would take more scratch than all the rest.
        reflectors = Reflectors(plan, table, work[1:, :-1], blocked=n > 64)
        reflectors.apply_all(vectors[1:, :], work[1:, :-1], tau[:-1, :], identity=False)


def chunking(table: Table, dtype: DType, a: View, more: int = 0) -> tuple[Table, int | None]:
    """For a call that keeps `more` copies of A beside the scratch of `eigh`."""
    if a.rows <= _SMALL:
        return table.for_batch(a.count), None
    return bounded(table, dtype, a, _COPIES + more)


def _jacobi(
    plan: Plan, table: Table, dtype: DType, w: View, v: View | None, a: View, info: View | None
) -> None:
    config = table.choose("syev", dtype, n=a.rows)
    for source, values, vectors, status in chunks(plan, dtype, [a], [w, v, info]):
        with plan.phase("jacobi"):
            kernels.syev(plan.main, config, values, vectors, source, status)


def _lanes(table: Table, w: View, most: int) -> int:
    """For each eigenvalue: a power of two, which is 1 unless the card has lanes to spare."""
    spare = table.choose_as(SharedEigenvalues, w.dtype).at // (table.batch * w.rows)
    return 1 << max(1, min(spare, most)).bit_length() - 1


def _divide_and_conquer(
    plan: Plan, table: Table, w: View, v: View, bands: View, scales: View, info: View | None
) -> None:
    """T is padded to 2^levels equal leaves, so that each level is one batch."""
    n, one, pack = w.rows, w.dtype.type(1), PACK_BYTES // w.dtype.itemsize
    levels = max(1, (ceil_div(n, table.choose_as(Leaf, w.dtype).at) - 1).bit_length())
    leaf = ceil_div(n, 2**levels)
    rows = leaf * 2**levels

    def parts(level: int) -> View:
        """The eigenvectors of the parts at a level, one under another. Every other level has
        them in the memory of V."""
        if (levels - level) % 2:
            return scratch_for(plan, "work 1", w, rows, leaf << level)
        return replace(v, axes=dense(v.slot, v.dtype, (*v.shape[:-2], rows, leaf << level)).axes)

    z, values = parts(0), scratch_for(plan, "values", w, rows, 1)
    kernels.tear(plan.main, z, bands)
    filled = ceil_div(n, leaf)
    leaves = z.stacked(filled, leaf)
    _jacobi(plan, table, w.dtype, values.stacked(filled, leaf), leaves, leaves, None)

    for level in range(1, levels + 1):
        half, final = z.cols, level == levels
        u = scratch_for(
            plan, "work 0", w, *((n, pack * ceil_div(n, pack)) if final else (rows, 2 * half))
        )
        lanes = _lanes(table, w, _ROOT_LANES)
        threads = max(2 * half, min(2 * half * lanes, LARGEST_BLOCK_MERGE))
        config = table.choose("merge", w.dtype, n=threads)
        if isinstance(config, MergeBlock):
            lanes = _lanes(table, w, min(lanes, config.order // (2 * half)))
        results = (scales, w, info) if final else (None,) * 3
        kernels.merge(plan.main, config, lanes, u, values, z, bands, *results)
        if final:
            product(plan, table, v[:half, :], z[:half, :], u[:half, :n], one, None)
            product(plan, table, v[half:, :], z[half:n, : n - half], u[half:, :n], one, None)
        else:
            old, z = z, parts(level)
            joined, left, right = (x.stacked(rows // half, half) for x in (z, old, u))
            product(plan, table, joined, left, right, one, None)
