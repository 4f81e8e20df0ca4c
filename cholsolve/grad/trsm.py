"""The gradients of triangular solves and inverses. `g` is the cotangent of the result."""

import cholsolve
from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import transpose, triangle
from cholsolve.grad.backend import Backend
from cholsolve.grad.gemm import outer
from cholsolve.grad.rules import Step, rule
from cholsolve.grad.solve import through_inverse


@rule(cholsolve.solve_triangular, inputs=1, results=True)
def solve_triangular(backend: Backend, step: Step, g: Array) -> list[Array | None]:
    """Y = op(A)^-H G for B and -Y X^H for op(A); from the right, G op(A)^-H and -X^H Y."""
    (a,), (x,) = step.inputs, step.results
    upper, trans, left = step.options["upper"], step.options["trans"], step.options["left"]
    unit = step.options["unit_diagonal"]
    y = backend.linalg.solve_triangular(
        transpose(a) if trans == "T" else a,
        g,
        upper=upper != (trans == "T"),
        trans="N" if trans == "C" else "C",
        unit_diagonal=unit,
        left=left,
        check=False,
    )
    if step.batch is None:
        return [None, y]
    p, q = (y, x) if left else (transpose(x), transpose(y))
    conj_p = left == (trans == "C")
    ga = outer(backend, p, q, step.batch, alpha=-1, conj_p=conj_p, conj_q=not conj_p)
    return [triangle(backend.xp, ga if trans == "N" else transpose(ga), upper, unit), y]


@rule(cholsolve.inv_triangular, results=True)
def inv_triangular(backend: Backend, step: Step, g: Array) -> list[Array]:
    read = step.options["upper"], step.options["unit_diagonal"]
    ga = through_inverse(backend, step.results[0], triangle(backend.xp, g, *read), -1)
    return [triangle(backend.xp, ga, *read)]
