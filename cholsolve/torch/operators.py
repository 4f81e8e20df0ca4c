"""Each function as an operator of PyTorch's dispatcher, which tracing treats as one step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

import cholsolve.grad  # It has operations of its own.
from cholsolve.dispatch.operation import OPERATIONS, Operation, Options
from cholsolve.dispatch.signature import Array
from cholsolve.torch.errors import for_torch

NUMPY_DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in (
        *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
        *("float32", "float64", "complex64", "complex128"),
    )
}
_SCHEMA_TYPES: dict[Any, str] = {kind: kind.__name__ for kind in (bool, int, float, str)}
_SCHEMA_TYPES |= {complex: "Scalar", int | None: "int?", float | None: "float?"}


def has_tangent(tensors: Sequence[Tensor]) -> bool:
    # Inside an operator this key may be off, and PyTorch then aborts the call with an assertion.
    with torch._C._SetExcludeDispatchKeyGuard(torch.DispatchKey.ADInplaceOrView, False):
        return any(unpack_dual(tensor).tangent is not None for tensor in tensors)


def forward_mode_error(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"{name} has no forward-mode derivative: use backward, or torch.func.grad, vjp or jacrev"
    )


def _run(operation: Operation, tensors: Sequence[Tensor], options: Options) -> list[Tensor]:
    """A tensor after the operands takes the first result, and only the others are returned."""
    signature = operation.describe(**options)

    def work(xp: Any, *arrays: Array) -> list[Array]:
        operands = [
            x - 1 if core.kind == "pivots" and x.dtype != bool else x
            for core, x in zip(signature.operands, arrays, strict=False)
        ]
        out = dict(zip(["out"], arrays[len(operands) :], strict=False))
        try:
            results = zip(signature.results, operation.apply(operands, options | out), strict=True)
        except cholsolve.LinAlgError as error:
            raise for_torch(error) from None
        return [
            xp.asarray(x + 1 if core.kind == "pivots" else x, order="C") for core, x in results
        ][len(out) :]

    # A compiled graph calls the operator directly, which would drop a tangent without a word.
    if torch._C._is_fwd_grad_enabled() and has_tangent(tensors):
        raise forward_mode_error(operation.name)
    # The dispatcher has resolved conjugate and negative views, which DLPack would misread.
    tensors = [tensor.detach() for tensor in tensors]
    if tensors[0].is_cuda:
        from cholsolve.torch import gpu  # Imports CuPy, which CPU tensors do not need.

        return gpu.run(work, tensors)
    return [torch.from_numpy(x) for x in work(np, *(tensor.numpy() for tensor in tensors))]


def _trace(operation: Operation, operands: Sequence[Tensor], options: Options) -> list[Tensor]:
    """Empty results, with which PyTorch traces a program."""
    outputs = operation.describe(**options).infer(
        [x.shape for x in operands],
        [NUMPY_DTYPES[x.dtype] for x in operands],
        torch.broadcast_shapes,
        torch.sym_min,
    )
    like = operands[0]
    return [like.new_empty(shape, dtype=getattr(torch, t.name)) for shape, t in outputs.results]


def _define(operation: Operation, out: bool) -> None:
    # The defaults will do, for no option changes the operands or adds a result.
    signature = operation.describe(**{k: operation.defaults.get(k) for k in operation.options})
    parameters = [f"Tensor {name}" for name in signature.names] + ["Tensor(a!) out"] * out
    parameters += ["*"] * bool(operation.options)
    parameters += [f"{_SCHEMA_TYPES[kind]} {name}" for name, kind in operation.options.items()]
    count = len(signature.results) - out

    def packed(results: list[Tensor]) -> Any:
        # A schema has a fixed number of results, and an option may ask for fewer.
        results += [results[0].new_empty(0) for _ in range(count - len(results))]
        return tuple(results) if count > 1 else results[0] if count else None

    def run(*tensors: Tensor, **options: Any) -> Any:
        return packed(_run(operation, tensors, options))

    def trace(*tensors: Tensor, **options: Any) -> Any:
        return packed(_trace(operation, tensors[: len(tensors) - out], options)[out:])

    torch.library.custom_op(
        f"cholsolve::{operation.name}{'_out' * out}",
        run,
        mutates_args=["out"] * out,
        device_types=("cpu", "cuda"),
        schema=f"({', '.join(parameters)}) -> ({', '.join(['Tensor'] * count)})",
        # Inductor's graphs forbid calls that synchronize, and scratch that stays allocated.
        tags=[torch.Tag.cudagraph_unsafe],
    ).register_fake(trace)


def qr_r(a: Array) -> Array:
    """Programs that were exported under the first release call this operator."""
    return cholsolve.qr(a, "r")


Operation(qr_r, OPERATIONS["qr"].describe(mode="r"))
for _operation in OPERATIONS.values():
    _define(_operation, out=False)
    if _operation.has_out:
        _define(_operation, out=True)


def run(name: str, tensors: Sequence[Tensor], options: Options) -> tuple[Tensor, ...]:
    """A tensor after the operands is `out`, and then the first result is not returned."""
    signature = OPERATIONS[name].describe(**options)
    out = len(tensors) > len(signature.operands)
    result = getattr(torch.ops.cholsolve, name + "_out" * out).default(*tensors, **options)
    results = (result,) if isinstance(result, Tensor) else tuple(result or ())
    return results[: len(signature.results) - out]
