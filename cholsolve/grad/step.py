"""One call's backward pass: picks the formula, and fits its gradients to the inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cholsolve.api.call import Array
from cholsolve.api.rules import Shape
from cholsolve.grad import cholesky, determinants, eigen, products, qr, solves
from cholsolve.grad.backend import Backend

# The public functions that have a gradient.
DIFFERENTIABLE = (
    *("cholesky", "cholesky_ex", "cholesky_jitter", "cho_solve", "cho_inverse", "cho_logdet"),
    *("solve_triangular", "inv_triangular", "gemm", "solve", "solve_ex", "inv", "slogdet", "det"),
    *("qr", "eigh", "eigvalsh", "eig", "eigvals"),
)


class Operand(NamedTuple):
    shape: Shape
    dtype: Any
    is_complex: bool
    wanted: bool


class Step(NamedTuple):
    name: str
    options: dict[str, Any]
    operands: Sequence[Operand]
    inputs: Sequence[Array]  # Those that `kept` chose.
    results: Sequence[Array]


def no_gradient(what: str) -> NotImplementedError:
    return NotImplementedError(f"{what} has no gradient; these do: {', '.join(DIFFERENTIABLE)}")


def kept(
    name: str, inputs: Sequence[Array], results: Sequence[Array]
) -> tuple[Sequence[Array], Sequence[Array]]:
    """The inputs and results that the backward pass reads. The rest may be freed or changed."""
    if name in ("cholesky", "cholesky_ex", "inv", "inv_triangular", "qr", "eigh"):
        return (), results
    if name in ("gemm", "cho_logdet", "det"):
        return inputs, ()
    return inputs[:1], results


def vector_axes(name: str, options: dict[str, Any]) -> tuple[int, int]:
    """Where a new axis makes a matrix of a 1-D second operand, and where the result gains one."""
    if not options.get("left", True):
        return -2, -2
    return -2 if name == "gemm" and options["trans_b"] != "N" else -1, -1


def with_axis(x: Array, axis: int) -> Array:
    return x[..., None] if axis == -1 else x[..., None, :]


def gradients(
    backend: Backend, step: Step, cotangents: Sequence[Array | None]
) -> list[Array | None]:
    """One for each wanted input, of its shape and dtype. Not every cotangent may be None."""
    shapes = [operand.shape for operand in step.operands]
    if len(shapes) == 2 and len(shapes[1]) == 1:
        of_b, of_result = vector_axes(step.name, step.options)
        shapes[1] = (*shapes[1], 1) if of_b == -1 else (1, *shapes[1])
        cotangents = [with_axis(cotangents[0], of_result)]
        step = step._replace(
            inputs=[*step.inputs[:1], *(with_axis(b, of_b) for b in step.inputs[1:])],
            results=[*(with_axis(x, of_result) for x in step.results[:1]), *step.results[1:]],
        )
    fitted: list[Array | None] = []
    found = _formula(backend, step, *cotangents)
    for gradient, shape, operand in zip(found, shapes, step.operands, strict=True):
        if operand.wanted:
            gradient = products.sum_to(gradient, shape).reshape(operand.shape)
            gradient = gradient if operand.is_complex else gradient.real
            fitted.append(backend.cast(gradient, operand.dtype))
        else:
            fitted.append(None)
    return fitted


def _formula(
    backend: Backend, step: Step, g: Array, g2: Array = None, *_: Array
) -> Sequence[Array]:
    """`g` and `g2` are the cotangents of the first and second results."""
    name, options, operands, inputs, results = step
    first = operands[0]
    batch = first.shape[:-2] if first.wanted else None
    upper = options.get("upper", False)
    positive = name == "solve_by_cholesky" or options.get("assume_a") == "pos"
    if name in ("qr", "eigh", "eig", "cofactors") and 0 in first.shape[-2:]:
        return [backend.empty(results[0], first.shape)]  # An empty matrix has no largest entry.
    match name:
        case "cholesky" | "cholesky_ex":
            return [cholesky.cholesky(backend, results[0], g, upper)]
        case "cholesky_jitter":
            factor, jitter = results
            return [cholesky.cholesky_jitter(backend, inputs[0], factor, jitter, g, g2, upper)]
        case "cho_solve":
            return cholesky.cho_solve(backend, inputs[0], results[0], g, batch, upper)
        case "cho_inverse":
            return [cholesky.cho_inverse(backend, inputs[0], results[0], g, upper)]
        case "cho_logdet":
            return [cholesky.cho_logdet(backend, inputs[0], g)]
        case "solve_triangular":
            how = {key: options[key] for key in ("upper", "trans", "unit_diagonal", "left")}
            return solves.solve_triangular(backend, inputs[0], results[0], g, batch, **how)
        case "inv_triangular":
            return [solves.inv_triangular(backend, results[0], g, upper, options["unit_diagonal"])]
        case "gemm":
            how = {key: options[key] for key in ("alpha", "trans_a", "trans_b")}
            wanted = tuple(operand.wanted for operand in operands)
            return products.gemm(backend, inputs[0], inputs[1], g, wanted, **how)
        case "solve" | "solve_ex" | "solve_by_cholesky" | "solve_by_lu":
            factors = () if name == "solve_ex" else tuple(results[1:])
            return solves.solve(
                backend, inputs[0], results[0], factors, g, batch, positive=positive, upper=upper
            )
        case "inv":
            return [solves.inv(backend, results[0], g, positive)]
        case "slogdet":
            return [determinants.slogdet(backend, inputs[0], results[0], g, g2)]
        case "det":
            return [determinants.det(backend, inputs[0], g)]
        case "cofactors":
            return [determinants.cofactors(backend, inputs[0], results[0], g)]
        case "qr":
            require_reduced(options["mode"], first.shape)
            return [qr.qr(backend, results[0], results[1], g, g2)]
        case "eigh":
            return [eigen.eigh(backend, results[0], results[1], g, g2)]
        case "eig":
            return [eigen.eig(backend, inputs[0], results[0], results[1], g, g2)]
    raise no_gradient(name)


def require_reduced(mode: str, shape: Shape) -> None:
    if mode == "raw" or (mode == "complete" and len(shape) > 1 and shape[-2] > shape[-1]):
        raise NotImplementedError(
            f"qr of shape {tuple(shape)} has no gradient in mode {mode!r}: use mode='reduced'"
        )


def fuller_call(name: str, options: dict[str, Any]) -> tuple[str, dict[str, Any], int | None]:
    """A call that also gives the factors that the backward pass needs, and the place among its
    results of the one that was asked for, or None for all."""
    if name in ("eigvalsh", "eigvals"):
        return "eigh" if name == "eigvalsh" else "eig", options, 0
    if name == "qr" and options["mode"] == "r":
        return name, {"mode": "reduced"}, 1
    if name == "solve" and options["assume_a"] == "pos":
        return "solve_by_cholesky", {key: options[key] for key in ("upper", "check")}, 0
    if name == "solve" and options["assume_a"] == "gen":
        return "solve_by_lu", {"check": options["check"]}, 0
    return name, options, None
