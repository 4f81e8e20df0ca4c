"""The gradients of `solve` and `inv`. `g` is the cotangent of the result."""

import cholsolve
from cholsolve.api.internal.keeping import solve_by_cholesky, solve_by_lu
from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import plus_adjoint, transpose
from cholsolve.grad.backend import Backend
from cholsolve.grad.gemm import outer
from cholsolve.grad.rules import Forward, Step, forward, rule


@forward(cholsolve.solve)
def _keeping_the_factors(assume_a: str, upper: bool, check: bool) -> Forward:
    if assume_a == "pos":
        return Forward("solve_by_cholesky", {"upper": upper, "check": check}, 0)
    return Forward("solve_by_lu", {"check": check}, 0)


@rule(
    solve_by_cholesky,
    solve_by_lu,
    cholsolve.solve_ex,
    cholsolve.solve_refined,
    inputs=1,
    results=True,
)
def solve(backend: Backend, step: Step, g: Array, *_: None) -> list[Array | None]:
    """Y = A^-H G for B, and -Y X^H for A."""
    linalg, (a,), (x, *factors) = backend.linalg, step.inputs, step.results
    positive = step.name == "solve_by_cholesky" or step.options.get("assume_a") == "pos"
    # Nothing records how the factors depend on A, so a second derivative has to start from A.
    reuse = step.name.startswith("solve_by") and not backend.differentiated
    if reuse and positive:
        y = linalg.cho_solve(*factors, g, upper=step.options["upper"])
    elif reuse:
        y = linalg.lu_solve(factors, g, trans="C")
    elif positive:
        y = linalg.solve(a, g, assume_a="pos", upper=step.options["upper"], check=False)
    else:
        y = linalg.solve(transpose(a).conj(), g, check=False)
    if step.batch is None:
        return [None, y]
    ga = outer(backend, y, x, step.batch, alpha=-0.5 if positive else -1)
    return [plus_adjoint(ga) if positive else ga, y]


def through_inverse(backend: Backend, x: Array, g: Array, alpha: float) -> Array:
    """alpha X^H G X^H."""
    gemm = backend.linalg.gemm
    return gemm(x, gemm(g, x, trans_b="C"), alpha=alpha, trans_a="C")


@rule(cholsolve.inv, results=True)
def inv(backend: Backend, step: Step, g: Array) -> list[Array]:
    if step.options["assume_a"] == "pos":
        return [plus_adjoint(through_inverse(backend, step.results[0], g, -0.5))]
    return [through_inverse(backend, step.results[0], g, -1)]
