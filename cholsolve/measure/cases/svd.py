"""The SVD of n rows and `columns` columns, or square. The vendor works in place, on a copy that is
already column-major, and takes a wide matrix as its transpose."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor, vendor_svd
from cholsolve.measure.case import Case, Problem, Route, library_route, our_route, torch_routes
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import frobenius, sampled
from cholsolve.tuning.svd import LARGEST_ORDER

_LONGEST_LOOP = 1024


def as_tuple(*results: Any) -> tuple[Any, ...]:
    return results


def tall_columns(a: Any) -> Any:
    """What the vendor reads as A, or as its transpose if A is wide."""
    return a if a.shape[1] < a.shape[2] else inputs.column_major(a)


def vendor_routes(
    machine: Machine,
    a: Any,
    *,
    full: bool = False,
    vectors: bool = True,
    then: Callable[..., Any] | None = None,
) -> list[Route]:
    """Each decomposes the last operand, `tall_columns(a)`. Its result is (U, S, V^H), or what
    `then` makes of those and the other operands, within the timed call."""
    xp, batch, (n, m) = machine.xp, len(a), sorted(a.shape[1:])
    width = m if full else n

    def theirs(way: vendor.Way, build: Any, *operands: Any) -> Any:
        square = way.batched and build is vendor_svd.gesvdj
        u = xp.empty((batch, m if square else width, m), a.dtype)
        s, v = xp.empty((batch, n), a.real.dtype), xp.empty((batch, n, n), a.dtype)
        work = way.work(machine, partial(build, vectors=vectors), operands[-1], u, s, v)

        def factors() -> tuple[Any, Any, Any]:
            if not vectors:
                return None, s, None
            ut, vh = u[:, :width], v.swapaxes(1, 2) if build is vendor_svd.gesvd else v.conj()
            return (vh.swapaxes(1, 2), s, ut) if a.shape[1] < m else (ut.swapaxes(1, 2), s, vh)

        if then is None:
            return work, lambda _: factors()

        def call() -> Any:
            work()
            return then(*factors(), *operands)

        return call, lambda result: result

    batched, loops = vendor.Way(batched=True), vendor.ways(batch, m, _LONGEST_LOOP, 0)
    tried: list[tuple[str, vendor.Way, Any]] = []
    if m <= vendor_svd.LARGEST_BATCHED:
        tried.append(("gesvdj{}", batched, vendor_svd.gesvdj))
    if width == n:
        tried.append(("gesvdaStrided{}", batched, vendor_svd.gesvda))
    for way in loops or [vendor.Way()] * (not tried):
        tried.append(("gesvdj", way, vendor_svd.gesvdj))
        if not way.streams:  # These wait for the device in each call.
            tried += ("gesvd", way, vendor_svd.gesvd), ("Xgesvdp", way, vendor_svd.xgesvdp)
    return [Route("vendor", way.label(name), partial(theirs, way, f)) for name, way, f in tried]


def residual(machine: Machine, a: Any, result: tuple[Any, ...]) -> float:
    """The backward error, or the loss of orthogonality for each column if that is more."""
    a, u, s, vh = (sampled(machine, x) for x in (a, *result))
    k = s.shape[1]
    errors = [frobenius((u[..., :k] * s[:, None]) @ vh[:, :k] - a) / frobenius(a)]
    for q in u, inputs.adjoint(vh):
        width = q.shape[2]
        errors.append(frobenius(inputs.adjoint(q) @ q - machine.xp.eye(width)) / width**0.5)
    return max(float(error.max()) for error in errors)


def case_of(problem: Problem, operands: tuple[Any, ...], routes: list[Route], judge: Any) -> Case:
    """With the work of a reduced SVD by LAPACK's method."""
    a = operands[0]
    n, m = sorted(a.shape[1:])
    flops, size = problem.flops(3 * m * n * n + 10 * n**3), 2 * a.nbytes + a.nbytes * n // m
    return Case(operands, routes, judge, flops, size, handed_off=n > LARGEST_ORDER)


def decomposition(machine: Machine, problem: Problem, a: Any, ours: Route, full: bool) -> Case:
    routes = [ours, *vendor_routes(machine, a, full=full)]
    routes.append(library_route("cupy", lambda x, _: machine.xp.linalg.svd(x, full), as_tuple))
    routes += torch_routes(machine, lambda torch, x, _: torch.linalg.svd(x, full), as_tuple)
    return case_of(problem, (a, tall_columns(a)), routes, partial(residual, machine, a))


def svd(machine: Machine, problem: Problem) -> Case:
    _, dtype, batch, m, n = problem
    a = inputs.normal(machine.xp, (batch, m, n or m), dtype)
    ours = our_route(machine, partial(cholsolve.svd, full_matrices=False, check=False), as_tuple)
    return decomposition(machine, problem, a, ours, full=False)


CASES = {"svd": svd}
