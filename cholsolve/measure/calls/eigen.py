"""Calls of the eigensolvers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cholsolve.measure import vendor, vendor_eigen
from cholsolve.measure.calls.adapter import Adapter, NoRouteError
from cholsolve.measure.case import Case, Route, library_route, torch_routes
from cholsolve.measure.cases.eigh import eigh_generalized
from cholsolve.measure.machine import Machine
from cholsolve.measure.residuals import frobenius, sampled
from cholsolve.measure.vendor_eigen import NO_VECTORS


def _residual(machine: Machine, a: Any, w: Any) -> float:
    """With no vectors, by the traces of A and of its square."""
    a, w = sampled(machine, a), sampled(machine, w)
    size = frobenius(a)
    first = abs(w.sum(axis=1) - a.diagonal(0, 1, 2).sum(axis=1)) / (size * a.shape[1] ** 0.5)
    second = abs((w * w).sum(axis=1) - (a * a.swapaxes(1, 2)).sum(axis=(1, 2))) / (2 * size**2)
    return float((first + second).max())


def _values_alone(call: Adapter, case: Case, routes: list[Route], multiply_adds: float) -> Case:
    a, name = case.operands[0], call.request.function
    routes += torch_routes(call.machine, lambda torch, x, *_: getattr(torch.linalg, name)(x))
    return case._replace(
        routes=[call.ours(), *routes],
        residual=partial(_residual, call.machine, a),
        flops=call.problem(name).flops(multiply_adds * a.shape[1] ** 3),
        bytes=case.bytes - a.nbytes,
    )


def _theirs(routine: Callable[..., Any], *given: Any) -> Any:
    work, w, *_ = routine(given[-1], vectors=NO_VECTORS)
    return work, lambda _: w


def _hermitian(call: Adapter, op: str = "eigh") -> Case:
    if unknown := call.request.given.keys() - {"UPLO", "check"}:
        raise NoRouteError(f"there is no vendor route for {', '.join(unknown)}")
    return call.like(op)


def eigvalsh(call: Adapter) -> Case:
    case = _hermitian(call)
    routines = {
        "XsyevBatched": vendor_eigen.xsyev_batched,
        "Xsyevd": vendor_eigen.xsyevd,
        "syevjBatched": vendor_eigen.syevj_batched,
    }
    routes = []
    for route in case.routes:  # The same that are tried with vectors.
        if route.kind == "vendor":
            name, triangle = route.name.split()
            routine = partial(routines[name], call.machine, fill=vendor.FILLS[triangle])
            routes.append(route._replace(bind=partial(_theirs, routine)))
        elif route.kind == "cupy":
            routes.append(library_route("cupy", call.xp.linalg.eigvalsh))
    return _values_alone(call, case, routes, 2 / 3)


def eigvalsh_generalized(call: Adapter) -> Case:
    """Judged by the eigenvalues of the vendor's route with vectors."""
    machine, whole = call.machine, call.case("eigh_generalized")
    expected = whole.result(whole.routes[1])[:, :1].real

    def residual(w: Any) -> float:
        error = frobenius(sampled(machine, w)[:, None] - expected)
        return float((error / frobenius(expected)).max())

    case = eigh_generalized(machine, call.problem("eigh_generalized"), NO_VECTORS)
    flops = call.problem("eigvalsh").flops(3 * call.sizes["n"] ** 3 / 2)
    return call.through(case)._replace(residual=residual, flops=flops, bytes=case.bytes // 2)


def eigvals(call: Adapter) -> Case:
    geev = Route("vendor", "Xgeev", partial(_theirs, partial(vendor_eigen.xgeev, call.machine)))
    return _values_alone(call, call.case("eig"), [geev], 5)


CALLS = {
    "eigh": _hermitian,
    "eigvalsh": eigvalsh,
    "eigvals": eigvals,
    "eigh_generalized": partial(_hermitian, op="eigh_generalized"),
    "eigvalsh_generalized": eigvalsh_generalized,
}
