"""Calls as the commands take them: every function in each of its forms, and some odd shapes."""

from cholsolve.measure import calls
from cholsolve.measure.cases import CASES
from cholsolve.measure.request import Request
from tests.support.calls import CALLS, shape_of, sizes_for


def request_of(call, batch, n, dtype):
    shapes = tuple((*batch, *shape_of(core, sizes_for(n))) for core in call.signature.operands)
    required = call.operation.options.keys() - call.operation.defaults.keys()
    given = {name: call.options[name] for name in sorted(required)} | call.changes
    return Request(call.operation.name, shapes, call.accepted(dtype).name, given)


def words(request):
    shapes = ("x".join(map(str, shape)) for shape in request.shapes)
    options = (f"--option={name}={value}" for name, value in request.given.items())
    return [
        request.function.removesuffix("_generalized"),
        *shapes,
        f"--dtype={request.dtype}",
        *options,
    ]


def _odd(function, *shapes, **given):
    return Request(function, shapes, "complex128", given)


TIMED = [
    *(
        request_of(call, (2,), 6, "complex128")
        for call in CALLS
        if call.operation.name in calls.CALLS | CASES and "hermitian" not in call.changes
    ),
    _odd("cholesky", (6, 6), upper=True),
    _odd("cho_solve", (6, 6), (6,), upper=True),
    _odd("cho_inverse", (2, 1, 6, 6), upper=True),
    _odd("inv_triangular", (6, 6), upper=True, unit_diagonal=True),
    _odd("solve_triangular", (6, 6), (6, 2), upper=True, unit_diagonal=True),
    _odd("solve_triangular", (6, 6), (2, 6), upper=True, trans="C", left=False),
    _odd("lu_solve", (6, 6), (6,), (6,), trans="C"),
    _odd("qr", (2, 5, 7)),
    _odd("geqrf", (2, 5, 7)),
    _odd("eigh", (6, 6), UPLO="U"),
    _odd("gemm", (2, 3, 5), (2, 5, 4), alpha=2j, beta=-1),
    _odd("gemm", (3, 5), (5,)),
]
