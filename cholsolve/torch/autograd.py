"""Connects the operators to autograd, `torch.func` and `torch.vmap`."""

import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from cholsolve.dispatch import OPERATIONS, Core, Options
from cholsolve.dispatch.lookalikes import refuse_container, sparse_tensor_advice
from cholsolve.dispatch.signature import require_ndim
from cholsolve.errors import LinAlgError
from cholsolve.grad.backend import Backend
from cholsolve.grad.rules import Operand, Step, forward_call, gradients, kept
from cholsolve.torch import bridge, operators
from cholsolve.torch.dtypes import NUMPY_DTYPES
from cholsolve.torch.errors import for_torch

_OUT = Core("out", ("n",), "")
_REQUIRES_GRAD = operator.attrgetter("requires_grad")
LINALG = SimpleNamespace()  # The functions on tensors, which the backward formulas call in turn.


# Dynamo refuses a Function with a jvp, and drops the vmap rule of one without. The tracing
# stage after it honours both.
@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call(name: str, *tensors: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """The results of the function of that name."""
    _check(name, tensors, options)
    eager = operators.is_eager(tensors)
    if _tracked(tensors, eager):
        name, options, asked = forward_call(name, options)
        function = _EagerCall if eager else _Call
        results: tuple[Tensor, ...] = function.apply(name, options, *tensors)
        return results if asked is None else (results[asked],)
    if eager:
        return tuple(operators.run_eagerly(OPERATIONS[name], tensors, options))
    if any(_unwrapped(x) is not x for x in tensors) or operators.has_tangent(tensors):
        return tuple(_Call.apply(name, options, *tensors))
    return operators.run(name, tensors, options)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_into(name: str, out: Tensor, *tensors: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """Writes the first result to `out`, and returns the others."""
    tensors = (*tensors, out)
    _check(name, tensors, options)
    eager = operators.is_eager(tensors)
    if _tracked(tensors, eager) or (not eager and operators.has_tangent(tensors)):
        raise RuntimeError(f"{name} cannot be differentiated when it is given out")
    if out.is_conj() or out.is_neg():
        raise ValueError("out is a lazily negated or conjugated tensor, and cannot be written")
    return operators.run(name, tensors, options)


def _check(function: str, tensors: Sequence[Tensor], options: Options) -> None:
    """What the array functions cannot see, because it is PyTorch's or `vmap` has added an axis."""
    cores = (*OPERATIONS[function].describe(**options).operands, _OUT)
    for core, tensor in zip(cores, tensors, strict=False):
        name = core.name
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
        try:
            if tensor.ndim < len(core.axes):
                require_ndim(core, tuple(tensor.shape))
        except LinAlgError as error:
            raise for_torch(error) from None
        if tensor.device != tensors[0].device:
            raise ValueError(
                f"the tensors must be on one device, but there is {cores[0].name} on "
                f"{tensors[0].device}, {name} on {tensor.device}"
            )


def _unwrapped(tensor: Tensor) -> Tensor:
    """Less the wrapper of the innermost transform, if it has one."""
    return torch.func.debug_unwrap(tensor, recurse=False)


def _tracked(tensors: Sequence[Tensor], eager: bool) -> bool:
    """Whether a gradient may be asked for, by autograd or by any enclosing transform."""

    def requires_grad(x: Tensor) -> bool:
        return bool(x.requires_grad) or ((inner := _unwrapped(x)) is not x and requires_grad(inner))

    test = _REQUIRES_GRAD if eager else requires_grad
    return bool(torch.is_grad_enabled()) and any(map(test, tensors))


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        if all(g is None for g in cotangents):
            return (None,) * len(ctx.needs_input_grad)
        wanted, saved = ctx.needs_input_grad[2:], ctx.saved_tensors
        operands = [Operand._make((*x, w)) for x, w in zip(ctx.layouts, wanted, strict=True)]
        inputs, results = saved[: ctx.inputs_kept], saved[ctx.inputs_kept :]
        step = Step(ctx.function, ctx.options, operands, inputs, results)
        return None, None, *gradients(_backend(), step, cotangents)


class _EagerCall(_Differentiable):
    """With a `setup_context`, which transforms need, PyTorch would bind each call by `inspect`."""

    @staticmethod
    def forward(ctx: Any, name: str, options: Options, *tensors: Tensor) -> tuple[Tensor, ...]:
        results = tuple(operators.run_eagerly(OPERATIONS[name], tensors, options))
        _Call.setup_context(ctx, (name, options, *tensors), results)
        return results


class _Call(_Differentiable):
    @staticmethod
    def forward(name: str, options: Options, *tensors: Tensor) -> tuple[Tensor, ...]:
        return operators.run(name, tensors, options)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.function, ctx.options, *tensors = inputs
        ctx.layouts = [(x.shape, x.dtype, x.is_complex()) for x in tensors]
        tensors_kept, results_kept = kept(ctx.function, tensors, output)
        ctx.inputs_kept = len(tensors_kept)
        ctx.save_for_backward(*tensors_kept, *results_kept)
        ctx.set_materialize_grads(False)
        if factors := OPERATIONS[ctx.function].usual.factors:
            ctx.mark_non_differentiable(*output[-factors:])

    @staticmethod
    def jvp(ctx: Any, *_: Tensor | None) -> None:
        raise operators.forward_mode_error(ctx.function)

    @staticmethod
    def vmap(
        info: Any, in_dims: tuple[Any, ...], name: str, options: Options, *tensors: Tensor
    ) -> tuple[tuple[Tensor, ...], tuple[int | None, ...]]:
        """The mapped axis becomes the first batch axis."""
        moved = [
            x[None] if dim is None else x.movedim(dim, 0)
            for x, dim in zip(tensors, in_dims[2:], strict=True)
        ]
        signature = OPERATIONS[name].describe(**options)
        ranks, last = [len(core.axes) for core in signature.operands], signature.operands[-1]
        if vector := moved[-1].ndim == ranks[-1]:
            moved[-1] = moved[-1].unsqueeze(last.optional_axis)
        depths = [x.ndim - rank for x, rank in zip(moved, ranks, strict=True)]
        aligned = [
            x[:, *(None,) * (max(depths) - depth)] for x, depth in zip(moved, depths, strict=True)
        ]

        results = [
            x.squeeze(core.optional_axis) if vector and core.optional_axis else x
            for core, x in zip(signature.results, _Call.apply(name, options, *aligned), strict=True)
        ]
        # Factors depend on the first operand alone.
        batched = len(results) - (0 if in_dims[2] is not None else signature.factors)
        unbatched = [x[0] for x in results[batched:]]
        return (*results[:batched], *unbatched), (0,) * batched + (None,) * len(unbatched)


def _backend() -> Backend:
    return Backend(
        torch,
        LINALG,
        cast=Tensor.to,
        empty=Tensor.new_empty,
        eye=lambda like: torch.eye(like.shape[-1], dtype=like.dtype.to_real(), device=like.device),
        call=call,
        is_handed_off=bridge.is_handed_off,
        differentiated=torch.is_grad_enabled(),
    )
