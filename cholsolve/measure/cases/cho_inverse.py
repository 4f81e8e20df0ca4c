"""The inverse from a factor. The vendor has no batched potri, so it also solves against the
identity. It is not charged for mirroring the triangle that potri leaves."""

from functools import partial
from typing import Any

import cholsolve
from bench import inputs, vendor, vendor_triangular
from bench.case import Case, Problem, Route, solution_residual, torch_routes
from bench.machine import Machine, Work

GATE = 10


def shapes(dtype: str) -> list[tuple[int, int]]:
    return [(4096, 32), (256, 128), (16, 512)]


def _potri(machine: Machine, way: vendor.Way, fill: int, *operands: Any) -> Any:
    xp, work = machine.xp, vendor_triangular.arranged(operands, fill)[0]

    def build(lane: Machine, _: bool, factor: Any) -> Work:
        return vendor.potri(lane, factor, fill=fill)

    def mirrored(_: None) -> Any:
        lower = work.swapaxes(-1, -2) if fill == vendor.LOWER else work.conj()
        return xp.tril(lower) + inputs.adjoint(xp.tril(lower, -1))

    return way.work(machine, build, work), mirrored


def _trsm_gemm(machine: Machine, way: vendor.Way, fill: int, side: int, *operands: Any) -> Any:
    """L^-H L^-1 as a product."""
    factor, x = vendor_triangular.arranged(operands, fill, side)
    invert = way.work(machine, partial(vendor.trsm, fill=fill, side=side), factor, x)
    c, plain, adjoint = machine.xp.empty_like(x), vendor.PLAIN, vendor.ADJOINT
    trans = (plain, adjoint) if side == vendor.LEFT else (adjoint, plain)
    product = vendor.gemm(machine, vendor.plain_gemm(len(x)), c, x, x, trans=trans)
    return vendor.in_turn(invert, product), lambda _: c.swapaxes(-1, -2)


def prepare(machine: Machine, problem: Problem) -> Case:
    xp, n = machine.xp, problem.n
    lower = inputs.triangular(xp, problem.batch, n, problem.dtype)
    eye = xp.tile(xp.eye(n, dtype=problem.dtype), (problem.batch, 1, 1))

    def ours(factor: Any, *_: Any) -> Any:
        return partial(cholsolve.cho_inverse, machine.ours(factor)), machine.theirs

    routes = [Route("ours", "ours", ours)]
    for way in vendor.ways(problem.batch, n):
        for triangle, fill in vendor.FILLS.items():
            if not way.batched:
                name = way.label(f"potri {triangle}")
                routes.append(Route("vendor", name, partial(_potri, machine, way, fill)))
            for hand, side in vendor.SIDES.items():
                name = way.label(f"gemm after trsm{{}} {hand} {triangle}")
                routes.append(Route("vendor", name, partial(_trsm_gemm, machine, way, fill, side)))
    routes += vendor_triangular.potrs_routes(
        machine, problem._replace(columns=n), factor_first=False
    )
    routes += torch_routes(machine, lambda torch, factor, *_: torch.cholesky_inverse(factor))
    residual = partial(solution_residual, machine, lower @ inputs.adjoint(lower), eye)
    operands = vendor_triangular.operands(lower, eye)
    return Case(operands, routes, residual, problem.flops(n**3 / 3), 3 * lower.nbytes // 2)
