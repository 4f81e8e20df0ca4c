"""The gradients of `solve` and `inv`. `g` is the cotangent of the result."""

import cholsolve
from cholsolve.dispatch.operation import OPERATIONS, Operation
from cholsolve.dispatch.signature import Array, Signature
from cholsolve.grad.backend import Backend, diagonal, plus_adjoint, transpose
from cholsolve.grad.gemm import outer
from cholsolve.grad.rules import Forward, Step, forward, rule


def solve_by_cholesky(a: Array, b: Array, *, upper: bool, check: bool) -> tuple[Array, Array]:
    factor = cholsolve.cholesky(_in_precision(a, b), upper=upper, check=False)
    if check and _has_bad_pivot(factor):
        cholsolve.solve(a, b, assume_a="pos", upper=upper)  # For the very same exception.
    return cholsolve.cho_solve(factor, b, upper=upper), factor


def solve_by_lu(a: Array, b: Array, *, check: bool) -> tuple[Array, Array, Array]:
    lu, piv = cholsolve.lu_factor(_in_precision(a, b))
    if check and _has_bad_pivot(lu):
        cholsolve.solve(a, b)
    return cholsolve.lu_solve((lu, piv), b), lu, piv


Operation(solve_by_cholesky, Signature("a(n,n), b(n,k?) -> x(n,k?), factor(n,n)", factors=1))
Operation(solve_by_lu, Signature("a(n,n), b(n,k?) -> x(n,k?), lu(n,n), piv(n):pivots", factors=2))


def _in_precision(a: Array, b: Array) -> Array:
    """A in the solution's precision. A real one stays real."""
    return a.astype(OPERATIONS["solve_by_lu"].describe().outputs(a, b).results[1][1], copy=False)


def _has_bad_pivot(factor: Array) -> bool:
    return not (abs(diagonal(factor)) > 0).all()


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
