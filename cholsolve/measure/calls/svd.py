"""Calls of the SVD family, on matrices of full rank. The vendor's SVD is followed by CuPy's
products, and knows nothing of Hermitian matrices."""

from functools import partial
from typing import Any

from cholsolve.measure import inputs, vendor, vendor_svd
from cholsolve.measure.calls.adapter import Adapter, NoRouteError
from cholsolve.measure.case import Case, Route, library_route, torch_routes
from cholsolve.measure.cases.svd import (
    as_tuple,
    case_of,
    decomposition,
    tall_columns,
    vendor_routes,
)
from cholsolve.measure.inputs import adjoint
from cholsolve.measure.residuals import frobenius, sampled

_LONGEST_LOOP, _LARGEST_BATCHED = 1024, 512


def _matrix(call: Adapter) -> Any:
    for name in "rcond", "rtol", "tol":
        if call.options.get(name) is not None:
            raise NoRouteError(f"there is no vendor route for {name}={call.options[name]}")
    a = inputs.normal(call.xp, call.shapes[0], call.dtype)
    return a + adjoint(a) if call.options.get("hermitian") else a


def _libraries(call: Adapter, name: str) -> list[Route]:
    routes = [library_route("cupy", lambda x, _: getattr(call.xp.linalg, name)(x))]
    return routes + torch_routes(call.machine, lambda torch, x, _: getattr(torch.linalg, name)(x))


def _without_vectors(call: Adapter, a: Any, routes: list[Route], residual: Any) -> Case:
    problem, (n, m) = call.problem("svd"), sorted(a.shape[1:])
    case = case_of(problem, (a, tall_columns(a)), [call.ours(), *routes], residual)
    return case._replace(flops=problem.flops(m * n * n + n**3), bytes=a.nbytes)


def svd(call: Adapter) -> Case:
    if not call.options["compute_uv"]:
        return svdvals(call)
    ours, full = call.ours(as_tuple), call.options["full_matrices"]
    return decomposition(call.machine, call.problem("svd"), _matrix(call), ours, full)


def svdvals(call: Adapter) -> Case:
    machine, a = call.machine, _matrix(call)

    def residual(s: Any) -> float:
        """By the traces of A^H A and of its square."""
        x, squares = sampled(machine, tall_columns(a)), sampled(machine, s) ** 2
        second = squares.sum(axis=1) / frobenius(x) ** 2
        fourth = (squares**2).sum(axis=1) / frobenius(x @ adjoint(x)) ** 2
        return float((abs(second - 1) / 2 + abs(fourth - 1) / 4).max())

    routes = vendor_routes(machine, a, vectors=False, then=lambda _, s, *__: s)
    routes.append(library_route("cupy", lambda x, _: call.xp.linalg.svd(x, compute_uv=False)))
    routes += torch_routes(machine, lambda torch, x, _: torch.linalg.svdvals(x))
    return _without_vectors(call, a, routes, residual)


def matrix_rank(call: Adapter) -> Case:
    machine, a = call.machine, _matrix(call)
    longest = max(a.shape[1:])
    a += 8 * longest**0.5 * call.xp.eye(*a.shape[1:], dtype=a.dtype)  # Makes the rank clear.
    cut_off = longest * call.xp.finfo(a.dtype).eps

    def count(_: None, s: Any, *__: Any) -> Any:
        return (s > cut_off * s[:, :1]).sum(axis=1)

    def residual(rank: Any) -> float:
        return float(abs(sampled(machine, rank) - min(a.shape[1:])).max())

    routes = vendor_routes(machine, a, vectors=False, then=count)
    return _without_vectors(call, a, routes + _libraries(call, "matrix_rank"), residual)


def pinv(call: Adapter) -> Case:
    machine, a = call.machine, _matrix(call)

    def residual(inverse: Any) -> float:
        m, x = sampled(machine, a), sampled(machine, inverse)
        product = m @ (x @ m) if m.shape[1] > m.shape[2] else (m @ x) @ m
        return float((frobenius(product - m) / (frobenius(m) ** 2 * frobenius(x))).max())

    def invert(u: Any, s: Any, vh: Any, *_: Any) -> Any:
        return (adjoint(vh) / s[:, None]) @ adjoint(u)

    routes = [call.ours(), *vendor_routes(machine, a, then=invert), *_libraries(call, "pinv")]
    return case_of(call.problem("svd"), (a, tall_columns(a)), routes, residual)


def lstsq(call: Adapter) -> Case:
    machine, a, (batch, m, n) = call.machine, _matrix(call), call.shapes[0]
    b = inputs.normal(call.xp, call.shapes[1], call.dtype, seed=1)

    def residual(solution: Any) -> float:
        matrix, rhs, x = (sampled(machine, y) for y in (a, b, solution))
        size = frobenius(matrix) * (frobenius(matrix) * frobenius(x) + frobenius(rhs))
        return float((frobenius(adjoint(matrix) @ (rhs - matrix @ x)) / size).max())

    def solve(u: Any, s: Any, vh: Any, _: Any, rhs: Any, *__: Any) -> Any:
        return adjoint(vh) @ ((adjoint(u) @ rhs) / s[..., None])

    problem = call.problem("svd")
    if call.options["method"] == "svd":
        routes = [call.ours(), *vendor_routes(machine, a, then=solve)]
        return case_of(problem, (a, b, tall_columns(a)), routes, residual)

    def theirs(way: vendor.Way, _: Any, __: Any, joined: Any) -> Any:
        work = way.work(machine, partial(vendor_svd.gels, n=n), joined)
        return work, lambda _: joined[:, n:, :n].swapaxes(1, 2)

    routes = [call.ours()]
    for way in vendor.ways(batch, m, _LONGEST_LOOP, _LARGEST_BATCHED) or [vendor.Way()]:
        name = way.label("gels{}" if way.batched else "geqrf, trsm")
        routes.append(Route("vendor", name, partial(theirs, way)))
    routes += torch_routes(machine, lambda torch, x, rhs, _: torch.linalg.lstsq(x, rhs).solution)
    operands = a, b, inputs.column_major(call.xp.concatenate([a, b], axis=2))
    flops = problem.flops(m * n * n - n**3 / 3 + 2 * m * n * b.shape[2])
    return Case(operands, routes, residual, flops, a.nbytes + b.nbytes)


CALLS = {f.__name__: f for f in (svd, svdvals, matrix_rank, pinv, lstsq)}
