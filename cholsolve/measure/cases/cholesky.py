"""Cholesky, and the solves and the inverse that use its factor."""

from functools import partial
from typing import Any

import cholsolve
from cholsolve.measure import inputs, vendor
from cholsolve.measure.case import Case, Problem, Route, library_route, our_route, torch_routes
from cholsolve.measure.machine import Machine, Work
from cholsolve.measure.residuals import frobenius, sampled_rows, solution_residual
from cholsolve.measure.vendor_triangular import arranged, operands, potrs_routes


def cholesky(machine: Machine, problem: Problem) -> Case:
    """In place. The vendor is not charged for clearing the other triangle."""
    xp, (_, dtype, batch, n, _) = machine.xp, problem
    a = inputs.positive_definite(xp, batch, n, dtype)

    def potrf(way: vendor.Way | None, fill: int, work: Any) -> Any:
        build = partial(vendor.potrf, fill=fill)
        call = way.work(machine, build, work) if way else vendor.xpotrf(machine, work, fill=fill)
        # The vendor has seen conj(A).
        return call, lambda _: xp.tril(work if fill == vendor.UPPER else inputs.adjoint(work))

    def with_cupy(m: Any) -> Any:
        """A stack of one would take the batched route."""
        return xp.linalg.cholesky(m[0])[None] if batch == 1 else xp.linalg.cholesky(m)

    def residual(factor: Any) -> float:
        (lower, rows), expected = sampled_rows(machine, factor), sampled_rows(machine, a)[0]
        error = lower @ inputs.adjoint(lower) - expected[:, :, rows]
        return float((frobenius(error) / frobenius(expected[:, :, rows])).max())

    routes = [our_route(machine, lambda m: cholsolve.cholesky(m, out=m, check=False))]
    for triangle, fill in vendor.FILLS.items():
        for way in vendor.ways(batch, n):
            name = way.label(f"potrf{{}} {triangle}")
            routes.append(Route("vendor", name, partial(potrf, way, fill)))
        if batch <= vendor.LONGEST_LOOP:
            routes.append(Route("vendor", f"Xpotrf {triangle}", partial(potrf, None, fill)))
    routes.append(library_route("cupy", with_cupy))
    routes += torch_routes(machine, lambda torch, m: torch.linalg.cholesky_ex(m).L)
    return Case((a,), routes, residual, problem.flops(n**3 / 6), 2 * a.nbytes, gate=4)


def cho_solve(machine: Machine, problem: Problem) -> Case:
    """L L^H X = B, in place."""
    xp, (_, dtype, batch, n, columns) = machine.xp, problem
    lower, b = inputs.triangular(xp, batch, n, dtype), problem.right_hand_sides(xp)
    routes = [
        our_route(machine, lambda factor, x: cholsolve.cho_solve(factor, x, out=x), arrays=2),
        *potrs_routes(machine, problem, factor_first=False),
        *torch_routes(machine, lambda torch, factor, x, *_: torch.cholesky_solve(x, factor)),
    ]
    residual = partial(solution_residual, machine, lower @ inputs.adjoint(lower), b)
    flops = problem.flops(n * n * columns)
    return Case(operands(lower, b), routes, residual, flops, lower.nbytes // 2 + 2 * b.nbytes)


def solve(machine: Machine, problem: Problem) -> Case:
    """A X = B for positive definite A. The vendor works in place, and we do not."""
    xp, (_, dtype, batch, n, columns) = machine.xp, problem
    a, b = inputs.positive_definite(xp, batch, n, dtype), problem.right_hand_sides(xp)
    routes = [
        our_route(machine, partial(cholsolve.solve, assume_a="pos", check=False), arrays=2),
        *potrs_routes(machine, problem, factor_first=True),
        library_route("cupy", lambda m, x, *_: xp.linalg.solve(m, x)),
        *torch_routes(
            machine, lambda torch, m, x, *_: torch.cholesky_solve(x, torch.linalg.cholesky_ex(m).L)
        ),
    ]
    residual = partial(solution_residual, machine, a, b)
    flops = problem.flops(n**3 / 6 + n * n * columns)
    return Case(operands(a, b), routes, residual, flops, a.nbytes // 2 + 2 * b.nbytes)


def _potri(machine: Machine, way: vendor.Way, fill: int, *given: Any) -> Any:
    xp, work = machine.xp, arranged(given, fill)[0]

    def build(machine: Machine, _: bool, factor: Any) -> Work:
        return vendor.potri(machine, factor, fill=fill)

    def mirrored(_: None) -> Any:
        lower = work.swapaxes(-1, -2) if fill == vendor.LOWER else work.conj()
        return xp.tril(lower) + inputs.adjoint(xp.tril(lower, -1))

    return way.work(machine, build, work), mirrored


def _trsm_gemm(machine: Machine, way: vendor.Way, fill: int, side: int, *given: Any) -> Any:
    """L^-H L^-1 as a product."""
    factor, x = arranged(given, fill, side)
    invert = way.work(machine, partial(vendor.trsm, fill=fill, side=side), factor, x)
    c, plain, adjoint = machine.xp.empty_like(x), vendor.PLAIN, vendor.ADJOINT
    trans = (plain, adjoint) if side == vendor.LEFT else (adjoint, plain)
    product = vendor.gemm(machine, vendor.plain_gemm(len(x)), c, x, x, trans=trans)
    return vendor.in_turn(invert, product), lambda _: c.swapaxes(-1, -2)


def cho_inverse(machine: Machine, problem: Problem) -> Case:
    """The vendor has no batched potri, so it also solves against the identity. It is not charged
    for mirroring the triangle that potri leaves."""
    xp, (_, dtype, batch, n, _) = machine.xp, problem
    lower, eye = inputs.triangular(xp, batch, n, dtype), inputs.identity(xp, batch, n, dtype)
    routes = [our_route(machine, cholsolve.cho_inverse)]
    for way in vendor.ways(batch, n):
        for triangle, fill in vendor.FILLS.items():
            if not way.batched:
                name = way.label(f"potri {triangle}")
                routes.append(Route("vendor", name, partial(_potri, machine, way, fill)))
            for hand, side in vendor.SIDES.items():
                name = way.label(f"gemm after trsm{{}} {hand} {triangle}")
                routes.append(Route("vendor", name, partial(_trsm_gemm, machine, way, fill, side)))
    routes += potrs_routes(machine, problem._replace(columns=n), factor_first=False)
    routes += torch_routes(machine, lambda torch, factor, *_: torch.cholesky_inverse(factor))
    residual = partial(solution_residual, machine, lower @ inputs.adjoint(lower), eye)
    flops = problem.flops(n**3 / 3)
    return Case(operands(lower, eye), routes, residual, flops, 3 * lower.nbytes // 2)


CASES = {"cholesky": cholesky, "cho_solve": cho_solve, "solve": solve, "cho_inverse": cho_inverse}
