"""The case for a call as a user makes it, with their shapes and options.

A function needs no entry here if it has a case of its own name, and is called as that case does.
"""

from collections.abc import Callable

from cholsolve.measure.calls import derived, eigen, gemm, lu, qr, svd, triangular
from cholsolve.measure.calls.adapter import Adapter, NoRouteError
from cholsolve.measure.case import Case
from cholsolve.measure.cases import CASES
from cholsolve.measure.machine import Machine
from cholsolve.measure.request import Request

CALLS: dict[str, Callable[[Adapter], Case]] = {
    name: build
    for family in (triangular, lu, qr, eigen, svd, gemm, derived)
    for name, build in family.CALLS.items()
}


def require_route(request: Request) -> None:
    """As far as that can be told without a machine."""
    if request.function not in CALLS | CASES:
        raise NoRouteError(f"there is no route to time {request.function} against")
    if any(0 in shape for shape in request.shapes):
        raise NoRouteError("an empty array leaves nothing to time")
    ranks = request.outputs.ranks
    if len({shape[:-rank] for shape, rank in zip(request.shapes, ranks, strict=False)}) > 1:
        raise NoRouteError("the vendor's routes do not broadcast: give each array the same batch")


def case_for(machine: Machine, request: Request) -> Case:
    require_route(request)
    return CALLS.get(request.function, Adapter.own_case)(Adapter(machine, request))
