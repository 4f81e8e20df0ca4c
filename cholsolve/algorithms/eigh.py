"""The Hermitian eigenproblem, from the lower triangle. Eigenvalues are a column."""

from dataclasses import replace
from itertools import pairwise

from cholsolve.algorithms.chunks import chunks, scratch_for
from cholsolve.algorithms.gemm import product, subtract_product
from cholsolve.algorithms.reflectors import Reflectors
from cholsolve.launches import eigh as kernels
from cholsolve.launches.util import convert
from cholsolve.runtime import DType, Plan, View, ceil_div
from cholsolve.runtime.view import PACK_BYTES, dense
from cholsolve.tuning.config import Config
from cholsolve.tuning.eigh import (
    LARGEST_ORDER,
    Leaf,
    MergeBlock,
    ResidentTurns,
    SharedEigenvalues,
    SytrdBlock,
    SytrdResident,
)
from cholsolve.tuning.table import Table

_PANEL = 16  # Each column reads the panel before it, so a wider one would cost more than it saves.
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
    table, a = table.for_batch(a.count), a.H if upper else a
    if table.find("syev", dtype, n=a.rows):
        _jacobi(plan, table, dtype, w, v, a, info)
        return
    for source, values, vectors, status in chunks(plan, dtype, [a], [w, v, info]):
        n = a.rows
        work = scratch_for(plan, "factor", source, n, n).T
        scales = scratch_for(plan, "scales", values, 1, 1)
        with plan.phase("tridiagonalize"):
            bands, tau = _tridiagonalize(plan, table, work, scales, source, status)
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


def _jacobi(
    plan: Plan, table: Table, dtype: DType, w: View, v: View | None, a: View, info: View | None
) -> None:
    config = table.choose("syev", dtype, n=a.rows)
    for source, values, vectors, status in chunks(plan, dtype, [a], [w, v, info]):
        with plan.phase("jacobi"):
            kernels.syev(plan.main, config, values, vectors, source, status)


def _reduction(plan: Plan, table: Table, dtype: DType, n: int) -> Config:
    """The table's choice, unless it needs more resident blocks than the card has room for."""
    config = table.choose("sytrd", dtype, n=n)
    if isinstance(config, SytrdResident) and not config.alone:
        at_once = plan.resident_limit // ceil_div(n, config.cols)
        if table.batch > table.choose_as(ResidentTurns, dtype).at * at_once:
            return table.only(SytrdBlock).choose("sytrd", dtype, n=n)
    return config


def _tridiagonalize(
    plan: Plan, table: Table, a: View, scales: View, source: View, info: View | None
) -> tuple[View, View]:
    """Q^H A Q = T, where A is `source` times the `scales` that this finds.

    Returns the two bands of T, and `tau` for the reflectors left in `a`.
    """
    n, config = a.rows, _reduction(plan, table, a.dtype, a.rows)
    bands, tau = scratch_for(plan, "bands", scales, 2, n), scratch_for(plan, "tau", a, n, 1)
    if isinstance(config, SytrdResident):
        kernels.sytrd_resident(plan.main, config, source, a, bands, tau, scales, info)
        return bands, tau

    kernels.normalize_hermitian(plan.main, a, scales, source, info)
    # The first panel is the narrow one, so that the rest is soon small enough for one block.
    widest = min(_PANEL, ceil_div(n, 6))
    for first, end in pairwise([0, *reversed(range(n, 0, -widest))]):
        width = end - first
        panel = scratch_for(plan, "work 0", a, 3 * width, n)
        kernels.sytrd_panel(plan.main, config, a, panel, bands, tau, first)
        if end == n:
            break
        # A22 -= [V W] [W V]^H
        a22, left, right = a[end:, end:], panel[: 2 * width, end:].T, panel[width:, end:].conj()
        subtract_product(plan.main, table, a22, a22, left, right, lower=True)
        finishing = table.choose("sytrd", a.dtype, n=a22.rows)
        if isinstance(finishing, SytrdResident) and finishing.alone:
            kernels.sytrd_resident(plan.main, finishing, a22, a, bands, tau, None, None)
            break
    return bands, tau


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
        threads = min(2 * half * _lanes(table, w, _ROOT_LANES), LARGEST_ORDER)
        config = table.choose_as(MergeBlock, w.dtype, n=threads)
        lanes = _lanes(table, w, min(_ROOT_LANES, config.order // (2 * half)))
        results = (scales, w, info) if final else (None,) * 3
        kernels.merge(plan.main, config, lanes, u, values, z, bands, *results)
        if final:
            product(plan, table, v[:half, :], z[:half, :], u[:half, :n], one, None)
            product(plan, table, v[half:, :], z[half:n, : n - half], u[half:, :n], one, None)
        else:
            old, z = z, parts(level)
            joined, left, right = (x.stacked(rows // half, half) for x in (z, old, u))
            product(plan, table, joined, left, right, one, None)
