"""Connects the operators to autograd, `torch.func` and `torch.vmap`."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import cholsolve.torch
from cholsolve.api.lookalikes import refuse_container, sparse_tensor_advice
from cholsolve.errors import LinAlgError
from cholsolve.grad.backend import Backend
from cholsolve.grad.step import Operand, Step, fuller_call, gradients, kept, vector_axes
from cholsolve.torch import operators
from cholsolve.torch.shapes import NUMPY_DTYPES


# Dynamo refuses a Function with a jvp, and drops the vmap rule of one without. The tracing
# stage after it honours both.
@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call(name: str, *tensors: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """The results of the function of that name."""
    _check(name, tensors)
    if _tracked(tensors):
        name, options, asked = fuller_call(name, options)
        results: tuple[Tensor, ...] = _Call.apply(name, options, *tensors)
        return results if asked is None else (results[asked],)
    if name == "qr" and options["mode"] == "r":
        name, options = "qr_r", {}
    if any(_unwrapped(x) is not x for x in tensors) or operators.has_tangent(tensors):
        return tuple(_Call.apply(name, options, *tensors))
    return operators.run(name, tensors, options)  # In half the host's time.


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_into(name: str, out: Tensor, *tensors: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """Writes the first result to `out`, and returns the others."""
    tensors = (*tensors, out)
    _check(name, tensors)
    if _tracked(tensors) or operators.has_tangent(tensors):
        raise RuntimeError(f"{name} cannot be differentiated when it is given out")
    if out.is_conj() or out.is_neg():
        raise ValueError("out is a lazily negated or conjugated tensor, and cannot be written")
    return operators.run(f"{name}_out", tensors, options)


def _check(function: str, tensors: Sequence[Tensor]) -> None:
    """What the array functions cannot see, because it is PyTorch's or `vmap` has added an axis."""
    names = [*operators.SIGNATURES[function][0].split(), "out"]
    for place, (name, tensor) in enumerate(zip(names, tensors, strict=False)):
        if not isinstance(tensor, Tensor):
            refuse_container(name, tensor)
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
        if tensor.layout != torch.strided:
            raise NotImplementedError(sparse_tensor_advice(name, tensor))
        if tensor.dtype not in NUMPY_DTYPES:
            raise TypeError(
                f"{name} has dtype {tensor.dtype}, which is not supported: cast it with "
                f"{name}.to(torch.{'complex64' if tensor.is_complex() else 'float32'})"
            )
        if tensor.ndim < (1 if place else 2):
            raise LinAlgError(
                f"{name} has shape {tuple(tensor.shape)}, but must have at least "
                f"{'one dimension' if place else 'two dimensions'}"
            )
        if tensor.device != tensors[0].device:
            raise ValueError(
                f"the tensors must be on one device, but there is {names[0]} on "
                f"{tensors[0].device}, {name} on {tensor.device}"
            )


def _unwrapped(tensor: Tensor) -> Tensor:
    """Less the wrapper of the innermost transform, if it has one."""
    return torch.func.debug_unwrap(tensor, recurse=False)


def _tracked(tensors: Sequence[Tensor]) -> bool:
    """Whether a gradient may be asked for, by autograd or by any enclosing transform."""

    def requires_grad(x: Tensor) -> bool:
        return bool(x.requires_grad) or ((inner := _unwrapped(x)) is not x and requires_grad(inner))

    return bool(torch.is_grad_enabled()) and any(map(requires_grad, tensors))


class _Call(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(name: str, options: dict[str, Any], *tensors: Tensor) -> tuple[Tensor, ...]:
        return operators.run(name, tensors, options)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.function, ctx.options, *tensors = inputs
        ctx.layouts = [(x.shape, x.dtype, x.is_complex()) for x in tensors]
        tensors_kept, results_kept = kept(ctx.function, tensors, output)
        ctx.inputs_kept = len(tensors_kept)
        ctx.save_for_backward(*tensors_kept, *results_kept)
        ctx.set_materialize_grads(False)
        if ctx.function.startswith("solve_by"):
            ctx.mark_non_differentiable(*output[1:])

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        if all(g is None for g in cotangents):
            return (None,) * len(ctx.needs_input_grad)
        wanted, saved = ctx.needs_input_grad[2:], ctx.saved_tensors
        operands = [Operand._make((*x, w)) for x, w in zip(ctx.layouts, wanted, strict=True)]
        inputs, results = saved[: ctx.inputs_kept], saved[ctx.inputs_kept :]
        step = Step(ctx.function, ctx.options, operands, inputs, results)
        return None, None, *gradients(_backend(), step, cotangents)

    @staticmethod
    def jvp(ctx: Any, *_: Tensor | None) -> None:
        raise operators.forward_mode_error(ctx.function)

    @staticmethod
    def vmap(
        info: Any, in_dims: tuple[Any, ...], name: str, options: dict[str, Any], *tensors: Tensor
    ) -> tuple[tuple[Tensor, ...], tuple[int | None, ...]]:
        """The mapped axis becomes the first batch axis."""
        mapped = [dim is not None for dim in in_dims[2:]]
        moved = [
            x[None] if dim is None else x.movedim(dim, 0)
            for x, dim in zip(tensors, in_dims[2:], strict=True)
        ]
        names = operators.SIGNATURES[name][0].split()
        core = [1 if tensor in ("piv", "tau") else 2 for tensor in names]
        vector = moved[-1].ndim == core[-1]
        of_b, of_result = vector_axes(name, options)
        if vector:
            moved[-1] = moved[-1].unsqueeze(of_b)
        depths = [x.ndim - rank for x, rank in zip(moved, core, strict=True)]
        aligned = [
            x[:, *(None,) * (max(depths) - depth)] for x, depth in zip(moved, depths, strict=True)
        ]

        results = list(_Call.apply(name, options, *aligned))
        dims: list[int | None] = [0] * len(results)
        if vector and name != "cho_update":
            results[0] = results[0].squeeze(of_result)
        if name.startswith("solve_by") and not mapped[0]:  # The factors depend on A alone.
            results[1:], dims[1:] = [x[0] for x in results[1:]], [None] * len(results[1:])
        return tuple(results), tuple(dims)


# PyTorch would otherwise work this out at every call, in a quarter of the host's time.
vars(_Call.forward)["__signature__"] = inspect.signature(_Call.forward)


def _backend() -> Backend:
    return Backend(
        torch,
        cholsolve.torch,
        cast=Tensor.to,
        empty=Tensor.new_empty,
        eye=lambda like: torch.eye(like.shape[-1], dtype=like.dtype.to_real(), device=like.device),
        cofactors=lambda a: call("cofactors", a)[0],
        differentiated=torch.is_grad_enabled(),
    )
