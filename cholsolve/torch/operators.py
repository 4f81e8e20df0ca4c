"""Each function as an operator of PyTorch's dispatcher, which tracing treats as one step."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import DispatchKey, Tensor
from torch.autograd import forward_ad

from cholsolve import released
from cholsolve.dispatch import OPERATIONS, Operation, Options
from cholsolve.torch import bridge
from cholsolve.torch.dtypes import NUMPY_DTYPES, TORCH_DTYPES

_SCHEMA_TYPES: dict[Any, str] = {kind: kind.__name__ for kind in (bool, int, float, str)}
_SCHEMA_TYPES |= {complex: "Scalar", int | None: "int?", float | None: "float?"}
# The dispatch keys of an ordinary tensor and thread. Modes, transforms and lazy views add more.
_UNUSUAL_KEYS = ~functools.reduce(
    torch.DispatchKeySet.add,
    [
        getattr(DispatchKey, f"{a}{b}")
        for a in ("", "Autograd", "Autocast")
        for b in ("CPU", "CUDA")
    ],
    torch.DispatchKeySet(DispatchKey.BackendSelect).add(DispatchKey.ADInplaceOrView),
).raw_repr()


def is_eager(tensors: Sequence[Tensor]) -> bool:
    """Whether the dispatcher would do nothing but take time, once autograd has been seen to."""
    keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        keys |= torch._C._dispatch_keys(tensor).raw_repr()
    watched = forward_ad._current_level >= 0 or torch.autograd.profiler._is_profiler_enabled
    return not (keys & _UNUSUAL_KEYS or watched or torch._C._has_torch_function(tensors))


# After a graph break, Dynamo would trace any Python that the program reaches.
run_eagerly = torch.compiler.disable(bridge.run)


def has_tangent(tensors: Sequence[Tensor]) -> bool:
    # Inside an operator this key may be off, and PyTorch then aborts the call with an assertion.
    with torch._C._SetExcludeDispatchKeyGuard(DispatchKey.ADInplaceOrView, False):
        return any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors)


def forward_mode_error(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"{name} has no forward-mode derivative: use backward, or torch.func.grad, vjp or jacrev"
    )


def _trace(operation: Operation, operands: Sequence[Tensor], options: Options) -> list[Tensor]:
    """Empty results, with which PyTorch traces a program."""
    outputs = operation.describe(**options).infer(
        [x.shape for x in operands],
        [NUMPY_DTYPES[x.dtype] for x in operands],
        torch.broadcast_shapes,
        torch.sym_min,
    )
    return [operands[0].new_empty(shape, dtype=TORCH_DTYPES[t]) for shape, t in outputs.results]


def _define(name: str, operation: Operation, out: bool = False, **fixed: Any) -> None:
    signature = operation.describe(**fixed) if fixed else operation.usual
    free = [f"{_SCHEMA_TYPES[kind]} {k}" for k, kind in operation.options.items() if k not in fixed]
    parameters = [f"Tensor {name}" for name in signature.names] + ["Tensor(a!) out"] * out
    parameters += ["*", *free] if free else []
    count = len(signature.results) - out

    def packed(results: list[Tensor]) -> Any:
        # A schema has a fixed number of results, and an option may ask for fewer.
        results += [results[0].new_empty(0) for _ in range(count - len(results))]
        return tuple(results) if count > 1 else results[0] if count else None

    def run(*tensors: Tensor, **options: Any) -> Any:
        # A compiled graph calls the operator directly, which would drop a tangent without a word.
        if torch._C._is_fwd_grad_enabled() and has_tangent(tensors):
            raise forward_mode_error(operation.name)
        return packed(bridge.run(operation, tensors, options | fixed))

    def trace(*tensors: Tensor, **options: Any) -> Any:
        return packed(_trace(operation, tensors[: len(tensors) - out], options | fixed)[out:])

    torch.library.custom_op(
        f"cholsolve::{name}",
        run,
        mutates_args=["out"] * out,
        device_types=("cpu", "cuda"),
        schema=f"({', '.join(parameters)}) -> ({', '.join(['Tensor'] * count)})",
        # Inductor's graphs forbid calls that synchronize, and scratch that stays allocated.
        tags=[torch.Tag.cudagraph_unsafe],
    ).register_fake(trace)


for _name, _operation in OPERATIONS.items():
    _define(_name, _operation)
    if _operation.has_out:
        _define(f"{_name}_out", _operation, out=True)
for _old, (_name, _fixed) in released.OPERATORS.items():
    _define(_old, OPERATIONS[_name], False, **_fixed)


def run(name: str, tensors: Sequence[Tensor], options: Options) -> tuple[Tensor, ...]:
    """A tensor after the operands is `out`, and then the first result is not returned."""
    operation = OPERATIONS[name]
    out = len(tensors) > len(operation.usual.operands)
    if is_eager(tensors):
        if out:  # First, since a call that raises has written to it too.
            torch.autograd.graph.increment_version(tensors[-1])
        return tuple(run_eagerly(operation, tensors, options))
    result = getattr(torch.ops.cholsolve, name + "_out" * out).default(*tensors, **options)
    results = (result,) if isinstance(result, Tensor) else tuple(result or ())
    return results[: len(operation.describe(**options).results) - out]
