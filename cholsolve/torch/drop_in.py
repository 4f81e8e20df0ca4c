"""Puts our kernels under PyTorch's own operators, and takes them out again.

They sit at the dispatcher's lowest level, so autograd, `vmap` and tracing above them are untouched.
"""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cholsolve.dispatch import flag
from cholsolve.launches.arguments import MAX_EXTENT
from cholsolve.runtime.threads import Lock
from cholsolve.torch.layouts import fill, fits, restrided, row_major
from cholsolve.torch.replacements import REPLACEMENTS, Results

_DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)

_lock = Lock()
_requests: dict[object, set[str]] = {}  # The dispatch keys of each `enable` that is in force.
_libraries: dict[str, torch.library.Library] = {}


def enable(*, cpu: bool = False) -> contextlib.AbstractContextManager[object]:
    """Run `torch.linalg`, and its older spellings in `torch`, on cholsolve's kernels.

    It takes effect at once and in every thread. Autograd, forward mode, `torch.vmap`,
    `torch.compile` and errors stay PyTorch's, and so does whatever cholsolve has no kernel for.

    Args:
        cpu: Take CPU tensors as well as CUDA tensors. They are copied to the GPU and back, or run
            in the emulator, so this is for tests.

    Returns:
        A context manager, which on exit undoes this call and no other.

    Note:
        Calls can nest and repeat. Do not enable or disable while another thread is in
        `torch.linalg`, since PyTorch's dispatcher has no lock for that. A process that is started
        with `spawn` needs its own call.

        `torch.backends.cuda.preferred_linalg_library` then affects only the calls that PyTorch
        keeps, and those hold the GIL until they return.

        With `cpu`, `lstsq` by "gelsy" takes its rank from the singular values, so it may differ
        near the cut-off. PyTorch keeps the drivers other than "gels" if `rcond` is not between 0
        and 1, or if A is broadcast.
    """
    keys = {"CPU"} if flag("cpu", cpu) else set()
    if torch.backends.cuda.is_built():
        keys.add("CUDA")
    undo = contextlib.ExitStack()
    undo.callback(_change, _requests.pop, undo, None)
    _change(_requests.setdefault, undo, keys)
    return undo


def disable() -> None:
    """Undo every call of `enable`, and give PyTorch its own kernels back."""
    _change(_requests.clear)


def _change(edit: Callable[..., object], *arguments: object) -> None:
    """Edit the requests, and make the dispatcher agree with them."""
    with _lock:
        edit(*arguments)
        wanted = set().union(*_requests.values())
        for key in _libraries.keys() - wanted:
            _libraries.pop(key)._destroy()
        for key in wanted - _libraries.keys():
            _libraries[key] = _library(key)


def _library(key: str) -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, replacement in REPLACEMENTS.items():
            packet, _, overload = name.partition(".")
            if not hasattr(torch.ops.aten, packet):  # PyTorch means to remove the older spellings.
                continue
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            kernel = _kernel(operator, replacement, torch.library.get_kernel(operator, key))
            library.impl(name, kernel, key, with_keyset=True, allow_override=True)
    return library


def _kernel(operator: Any, replacement: Callable[..., Results], original: Any) -> Any:
    out_names = [argument.name for argument in operator._schema.arguments if argument.is_out]
    tensor_names = [
        argument.name
        for argument in operator._schema.arguments
        if isinstance(argument.type, torch.TensorType) and not argument.is_out
    ]

    def kernel(keyset: torch.DispatchKeySet, *arguments: Any, **keywords: Any) -> Any:
        options = dict(keywords)
        outs = [*map(options.pop, out_names)]
        found = replacement(*arguments, **options) if _are_ours(tensor_names, arguments) else None
        results = [x if isinstance(x, tuple) else (x, row_major(x.shape)) for x in found or ()]
        if not results or not all(map(fits, results, outs)):
            return original.call_boxed(keyset, *arguments, **keywords)
        tensors = [*(map(fill, results, outs) if outs else map(restrided, results))]
        return tuple(tensors) if len(tensors) > 1 else tensors[0]

    # After a graph break, Dynamo would trace any Python that the program reaches.
    return torch.compiler.disable(kernel)


def _are_ours(names: list[str], arguments: Sequence[Tensor]) -> bool:
    """The tensors, which have these names, come first."""
    dtype, device = arguments[0].dtype, arguments[0].device
    for name, x in zip(names, arguments, strict=False):
        alike = x.dtype == (torch.int32 if name == "pivots" else dtype) and x.device == device
        if not (alike and x.numel() and max(x.shape[-2:], default=0) <= MAX_EXTENT):
            return False
    return dtype in _DTYPES
