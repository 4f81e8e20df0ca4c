"""Each function as an operator of PyTorch's dispatcher, which tracing treats as one step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

import cholsolve
from cholsolve.api.call import Array
from cholsolve.grad import factored
from cholsolve.grad.cofactors import cofactors
from cholsolve.torch.shapes import results_like

# The tensors, the options and the number of results.
SIGNATURES = {
    "cholesky": ("a", "bool upper, bool check", 1),
    "cholesky_ex": ("a", "bool upper", 2),
    "cholesky_jitter": ("a", "bool upper, float? start, int tries, bool check", 2),
    "cho_solve": ("factor b", "bool upper", 1),
    "cho_inverse": ("factor", "bool upper", 1),
    "cho_logdet": ("factor", "", 1),
    "cho_update": ("factor v", "bool upper, bool downdate, bool check", 1),
    "solve_triangular": (
        "a b",
        "bool upper, str trans, bool unit_diagonal, bool left, bool check",
        1,
    ),
    "inv_triangular": ("a", "bool upper, bool unit_diagonal, bool check", 1),
    "gemm": ("a b", "Scalar alpha, Scalar beta, str trans_a, str trans_b", 1),
    "solve": ("a b", "str assume_a, bool upper, bool check", 1),
    "solve_ex": ("a b", "str assume_a, bool upper", 2),
    "solve_by_cholesky": ("a b", "bool upper, bool check", 2),
    "solve_by_lu": ("a b", "bool check", 3),
    "inv": ("a", "str assume_a, bool upper, bool check", 1),
    "lu_factor": ("a", "", 2),
    "lu_solve": ("lu piv b", "str trans", 1),
    "slogdet": ("a", "", 2),
    "det": ("a", "", 1),
    "cofactors": ("a", "", 1),
    "qr": ("a", "str mode", 2),
    "qr_r": ("a", "", 1),
    "geqrf": ("a", "", 2),
    "orgqr": ("h tau", "", 1),
    "eigh": ("a", "str UPLO, bool check", 2),
    "eigvalsh": ("a", "str UPLO, bool check", 1),
    "eig": ("a", "bool check", 2),
    "eigvals": ("a", "bool check", 1),
}
_WITH_OUT = ("cholesky", "cholesky_ex", "cho_solve", "solve_triangular", "gemm")


def has_tangent(tensors: Sequence[Tensor]) -> bool:
    # Inside an operator this key may be off, and PyTorch then aborts the call with an assertion.
    with torch._C._SetExcludeDispatchKeyGuard(torch.DispatchKey.ADInplaceOrView, False):
        return any(unpack_dual(tensor).tangent is not None for tensor in tensors)


def forward_mode_error(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"{name} has no forward-mode derivative: use backward, or torch.func.grad, vjp or jacrev"
    )


def _on_arrays(xp: Any, name: str, inputs: Sequence[Array], options: dict[str, Any]) -> Any:
    """Pivots are 1-based outside."""
    match name:
        case "lu_factor":
            lu, piv = cholsolve.lu_factor(*inputs)
            return lu, piv + 1
        case "lu_solve":
            lu, piv, b = inputs
            return cholsolve.lu_solve((lu, piv if piv.dtype == bool else piv - 1), b, **options)
        case "solve_by_lu":
            x, lu, piv = factored.solve_by_lu(*inputs, **options)
            return x, lu, piv + 1
        case "solve_by_cholesky":
            return factored.solve_by_cholesky(*inputs, **options)
        case "cofactors":
            with np.errstate(all="ignore"):
                return cofactors(xp, *inputs)
        case "qr_r":
            return cholsolve.qr(inputs[0], "r")
    return getattr(cholsolve, name)(*inputs, **options)


def _run(name: str, tensors: Sequence[Tensor], options: dict[str, Any], out: bool) -> list[Tensor]:
    """With `out`, the last tensor takes the first result, and only the others are returned."""

    def work(xp: Any, *arrays: Array) -> list[Array]:
        inputs, target = (arrays[:-1], {"out": arrays[-1]}) if out else (arrays, {})
        result = _on_arrays(xp, name, inputs, options | target)
        results = result if isinstance(result, tuple) else (result,)
        return [xp.asarray(x, order="C") for x in results[out:]]

    # A compiled graph calls the operator directly, which would drop a tangent without a word.
    if torch._C._is_fwd_grad_enabled() and has_tangent(tensors):
        raise forward_mode_error(name)
    # The dispatcher has resolved conjugate and negative views, which DLPack would misread.
    tensors = [tensor.detach() for tensor in tensors]
    if tensors[0].is_cuda:
        from cholsolve.torch import gpu  # Imports CuPy, which CPU tensors do not need.

        return gpu.run(work, tensors)
    return [torch.from_numpy(x) for x in work(np, *(tensor.numpy() for tensor in tensors))]


def _define(name: str, out: bool) -> None:
    inputs, options, count = SIGNATURES[name]
    parameters = [f"Tensor {tensor}" for tensor in inputs.split()]
    parameters += ["Tensor(a!) out"] * out + [f"*, {options}"] * bool(options)

    def packed(results: list[Tensor]) -> Any:
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def run(*tensors: Tensor, **options: Any) -> Any:
        return packed(_run(name, tensors, options, out))

    def trace(*tensors: Tensor, **options: Any) -> Any:
        return packed(results_like(name, tensors[: len(tensors) - out], options)[out:])

    torch.library.custom_op(
        f"cholsolve::{name}{'_out' * out}",
        run,
        mutates_args=["out"] * out,
        device_types=("cpu", "cuda"),
        schema=f"({', '.join(parameters)}) -> ({', '.join(['Tensor'] * (count - out))})",
        # Some calls wait, and captured scratch stays allocated, which Inductor's graphs forbid.
        tags=[torch.Tag.cudagraph_unsafe],
    ).register_fake(trace)


for _name in SIGNATURES:
    _define(_name, out=False)
for _name in _WITH_OUT:
    _define(_name, out=True)


def run(name: str, tensors: Sequence[Tensor], options: dict[str, Any]) -> tuple[Tensor, ...]:
    result = getattr(torch.ops.cholsolve, name).default(*tensors, **options)
    return result if isinstance(result, tuple) else () if result is None else (result,)
