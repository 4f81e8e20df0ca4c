"""Eigenvalues and eigenvectors of Hermitian matrices. The vendor works in place."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor, vendor_eigen
from cholsolve.measure.case import Case, Problem, Route, library_route, our_route, torch_routes
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import frobenius, sampled
from cholsolve.tuning.eigh import LARGEST_ORDER


def joined(machine: Machine, w: Any, v: Any) -> Any:
    return machine.xp.concatenate([sampled(machine, w)[:, None], sampled(machine, v)], axis=1)


def residual(machine: Machine, a: Any, result: Any) -> float:
    """||A V - V diag(w)|| / ||A||, with V scaled to the norm of a unitary matrix."""
    w, v, a = result[:, :1], result[:, 1:], sampled(machine, a)
    size = frobenius(a) * frobenius(v) / a.shape[-1] ** 0.5
    return float((frobenius(a @ v - v * w) / size).max())


def eigh(machine: Machine, problem: Problem) -> Case:
    xp, n, join = machine.xp, problem.n, partial(joined, machine)
    a = inputs.normal(xp, (problem.batch, n, n), problem.dtype)
    a = a + inputs.adjoint(a)

    def theirs(routine: Any, fill: int, work: Any) -> Any:
        call, w = routine(machine, work, fill)
        return call, lambda _: join(w, inputs.adjoint(work))  # It has seen conj(A).

    routines = {"XsyevBatched": vendor_eigen.xsyev_batched}
    if problem.batch <= vendor.LONGEST_LOOP:
        routines["Xsyevd"] = vendor_eigen.xsyevd
    if jacobi := n <= 128:  # Above that, Jacobi is reported to be far behind.
        routines["syevjBatched"] = vendor_eigen.syevj_batched

    routes = [our_route(machine, partial(cholsolve.eigh, check=False), join)]
    for name, routine in routines.items():
        for triangle, fill in vendor.FILLS.items():
            routes.append(Route("vendor", f"{name} {triangle}", partial(theirs, routine, fill)))
    if jacobi:  # Which is CuPy's route too.
        routes.append(library_route("cupy", xp.linalg.eigh, join))
    routes += torch_routes(machine, lambda torch, m: torch.linalg.eigh(m), join)
    judge, flops = partial(residual, machine, a), problem.flops(3 * n**3)
    return Case((a,), routes, judge, flops, 3 * a.nbytes // 2, handed_off=n > LARGEST_ORDER)


def eigh_generalized(
    machine: Machine, problem: Problem, vectors: int = vendor_eigen.VECTORS
) -> Case:
    xp, n, join = machine.xp, problem.n, partial(joined, machine)
    a = inputs.normal(xp, (problem.batch, n, n), problem.dtype)
    a, b = a + inputs.adjoint(a), inputs.positive_definite(xp, problem.batch, n, problem.dtype)

    def theirs(routine: Any, fill: int, work: Any, metric: Any) -> Any:
        call, w = routine(machine, work, metric, fill, vectors)
        return call, lambda _: join(w, inputs.adjoint(work)) if vectors else w

    def judge(result: Any) -> float:
        w, v, left, right = result[:, :1], result[:, 1:], sampled(machine, a), sampled(machine, b)
        size = frobenius(left) * frobenius(v) / n**0.5
        return float((frobenius(left @ v - right @ v * w) / size).max())

    routines = {"potrfBatched, trsmBatched, XsyevBatched": vendor_eigen.reduced_in_batches}
    if problem.batch <= vendor.LONGEST_LOOP:
        routines["sygvd"] = vendor_eigen.sygvd
    newer = {"XsygvStridedBatched": vendor_eigen.xsygv_strided_batched}
    if problem.batch <= vendor.LONGEST_LOOP:
        newer["Xsygvd"] = vendor_eigen.xsygvd
    routines |= {k: f for k, f in newer.items() if vendor.is_installed(machine, "cusolver", k)}
    routes = [our_route(machine, lambda x, y: cholsolve.eigh(x, b=y, check=False), join, arrays=2)]
    for name, routine in routines.items():
        for triangle, fill in vendor.FILLS.items():
            bind = partial(theirs, routine, fill)
            routes.append(Route("vendor", f"{name} {triangle}", bind, gated=name in newer))
    flops = problem.flops(13 * n**3 / 3)
    return Case((a, b), routes, judge, flops, 2 * a.nbytes, handed_off=n > LARGEST_ORDER)


CASES = {"eigh": eigh, "eigh_generalized": eigh_generalized}
