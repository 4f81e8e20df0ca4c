"""What the vendor has no routine for, against the usual way of building it from CuPy's parts."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.special

import cholsolve
from cholsolve.measure import inputs, vendor, vendor_eigen
from cholsolve.measure.case import Case, Problem, Route, library_route, our_route, torch_routes
from cholsolve.measure.cases import lu
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import frobenius, sample, sampled, sampled_rows
from cholsolve.tuning.eigh import LARGEST_ORDER

_TERMS = 30  # Of a Taylor series at a distance of at most 1/4.


def _pivoting_loop(xp: Any, rank: int, a: Any) -> Any:
    """A column at a time with array operations, as GPyTorch does it, but never synchronizing."""
    batch, n = a.shape[:2]
    each, remaining = xp.arange(batch), a.diagonal(0, 1, 2).real.copy()
    rows = xp.zeros((batch, rank, n), a.dtype)
    for j in range(rank):
        pivot = remaining.argmax(axis=1)
        column = a[each, :, pivot]
        if j:
            column -= (rows[each, :j, pivot].conj()[:, None] @ rows[:, :j])[:, 0]
        rows[:, j] = column = column / xp.sqrt(remaining[each, pivot])[:, None]
        remaining -= abs(column) ** 2
    return rows.swapaxes(1, 2)


def cholesky_pivoted(machine: Machine, problem: Problem) -> Case:
    """`columns` is the rank, of the matrix and of the factor."""
    xp, (_, dtype, batch, n, rank) = machine.xp, problem
    x = inputs.normal(xp, (batch, n, rank), dtype)
    a = x @ inputs.adjoint(x) if rank < n else inputs.positive_definite(xp, batch, n, dtype)

    def residual(factor: Any) -> float:
        expected, rows = sampled_rows(machine, a)[0], sampled_rows(machine, factor)[0]
        whole = factor[sample(machine, batch, len(rows))].astype(rows.dtype)
        return float(
            (frobenius(rows @ inputs.adjoint(whole) - expected) / frobenius(expected)).max()
        )

    ours = partial(cholsolve.cholesky_pivoted, max_rank=rank, check=False)
    loop = library_route("vendor", partial(_pivoting_loop, xp, min(rank, n)))
    routes = [our_route(machine, ours, lambda f, *_: f), loop._replace(name="a loop in CuPy")]
    flops = problem.flops(rank**2 * (n / 2 - rank / 3))
    return Case((a,), routes, residual, flops, 2 * x.nbytes)


def solve_refined(machine: Machine, problem: Problem) -> Case:
    """Against solves in double precision: the vendor's, and ours in a column of its own."""
    case = lu.solve(machine, problem._replace(dtype=np.result_type(problem.dtype, float).name))
    ours = partial(cholsolve.solve_refined, check=False)
    plain = case.routes[0]._replace(kind="solve", name="our solve")
    return case._replace(
        routes=[our_route(machine, ours, lambda x, _: x, 2), plain, *case.routes[1:]]
    )


def matrix_function(machine: Machine, problem: Problem, p: float = 0.5) -> Case:
    """`problem.op` names the function. A is near I, so that a series can judge the result."""
    xp, (name, dtype, batch, n, _) = machine.xp, problem
    x = inputs.normal(xp, (batch, n, n), dtype)
    offset = (x + inputs.adjoint(x)) / (40 * n**0.5 * max(1, abs(p)))
    a = offset + inputs.identity(xp, batch, n, dtype)
    terms = range(_TERMS)
    function: Callable[[Any, Any], Any]
    if name == "logmh":
        function, series = lambda xp, w: xp.log(w), [k and -((-1) ** k) / k for k in terms]
    elif name == "expmh":
        function, series = lambda xp, w: xp.exp(w), [math.e / math.factorial(k) for k in terms]
    else:
        function, series = lambda xp, w: w**p, [float(scipy.special.binom(p, k)) for k in terms]

    def rebuilt(xp: Any, w: Any, v: Any) -> Any:
        return (v * function(xp, w)[:, None]) @ inputs.adjoint(v)

    near, eye = sampled(machine, a), xp.eye(n)
    exact = 0 * near
    for coefficient in reversed(series):
        exact = exact @ (near - eye) + coefficient * eye
    size = xp.maximum(frobenius(exact), frobenius(near))

    def theirs(fill: int, work: Any) -> Any:
        call, w = vendor_eigen.xsyev_batched(machine, work, fill)
        return lambda: (call(), rebuilt(xp, w, inputs.adjoint(work)))[1], lambda f: f

    ours = partial(getattr(cholsolve, name), check=False, **({"p": p} if name == "powmh" else {}))
    routes = [our_route(machine, ours)]
    for triangle, fill in vendor.FILLS.items():
        routes.append(Route("vendor", f"XsyevBatched {triangle}, @", partial(theirs, fill)))
    if n <= 128:  # As for eigh.
        usual = library_route("vendor", lambda m: rebuilt(xp, *xp.linalg.eigh(m)))
        routes.append(usual._replace(name="cupy.linalg.eigh, @"))
    routes += torch_routes(machine, lambda torch, m: rebuilt(torch, *torch.linalg.eigh(m)))
    return Case(
        (a,),
        routes,
        lambda f: float((frobenius(sampled(machine, f) - exact) / size).max()),
        problem.flops(4 * n**3),
        3 * a.nbytes // 2,
        handed_off=n > LARGEST_ORDER,
    )


CASES: dict[str, Callable[[Machine, Problem], Case]] = {
    "cholesky_pivoted": cholesky_pivoted,
    "solve_refined": solve_refined,
    "sqrtmh": matrix_function,
}
