"""Puts our kernels under PyTorch's own operators, and takes them out again.

They sit at the dispatcher's lowest level, so autograd, `vmap` and tracing above them are untouched.
"""

import warnings
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from cholsolve.dispatch import flag, switch
from cholsolve.dispatch.switch import DeclinedError, Enabled, Families, Switch
from cholsolve.launches.arguments import MAX_EXTENT
from cholsolve.torch.layouts import fill, fits, restrided, row_major
from cholsolve.torch.replacements import REPLACEMENTS, Replacement

_DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)

_libraries: dict[str, torch.library.Library] = {}  # By dispatch key.
# The family of the call that PyTorch is running for us. It may come back by another overload.
_declined = ContextVar("declined", default="")


def enable(*, cpu: bool = False, only: Families = None, skip: Families = None) -> Enabled:
    """Run `torch.linalg`, and its older spellings in `torch`, on cholsolve's kernels.

    It takes effect at once and in every thread. Autograd, forward mode, `torch.vmap`,
    `torch.compile` and errors stay PyTorch's, and so does whatever cholsolve has no kernel for.

    Args:
        cpu: Take CPU tensors as well as CUDA tensors. They are copied to the GPU and back, or run
            in the emulator, so this is for tests.
        only: The families to take, by default all: "cholesky", "trsm", "lu", "qr", "eigh", "eig"
            and "svd".
        skip: Families to leave to PyTorch.

    Returns:
        A context manager, which on exit undoes this call and no other. Its `taken` and `left`
        count calls by family, and its `str` is a table that says why calls were left.

    Note:
        Calls can nest and repeat, and the latest decides the families. Do not enable or disable
        while another thread is in `torch.linalg`, since PyTorch's dispatcher has no lock for that.
        A process that is started with `spawn` needs its own call.

        `torch.backends.cuda.preferred_linalg_library` then affects only the calls that PyTorch
        keeps, and those hold the GIL until they return.

        With `cpu`, `lstsq` by "gelsy" takes its rank from the singular values, so it may differ
        near the cut-off. PyTorch keeps the drivers other than "gels" if `rcond` is not between 0
        and 1, or if A is broadcast.
    """
    keys = {"CPU"} if flag("cpu", cpu) else set()
    if torch.backends.cuda.is_built():
        keys.add("CUDA")
    return _SWITCH.enable(keys, only, skip)


def disable() -> None:
    """Undo every call of `enable`, and give PyTorch its own kernels back."""
    _SWITCH.disable()


def _install(families: dict[str, set[str]]) -> None:
    for key in _libraries.keys() - families.keys():
        _libraries.pop(key)._destroy()
    for key in families.keys() - _libraries.keys():
        _libraries[key] = _library(key)


_SWITCH = Switch("PyTorch", _install)


def _library(key: str) -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, replacement in REPLACEMENTS.items():
            packet, _, overload = name.partition(".")
            if not hasattr(torch.ops.aten, packet):  # Each release adds and removes some.
                continue
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            kernel = _kernel(operator, replacement, key)
            library.impl(name, kernel, key, with_keyset=True, allow_override=True)
    return library


def _kernel(operator: Any, replacement: Replacement, key: str) -> Any:
    (family, function), original = replacement, torch.library.get_kernel(operator, key)
    out_names = [argument.name for argument in operator._schema.arguments if argument.is_out]
    tensor_names = [
        argument.name
        for argument in operator._schema.arguments
        if isinstance(argument.type, torch.TensorType) and not argument.is_out
    ]

    def kernel(keyset: torch.DispatchKeySet, *arguments: Any, **keywords: Any) -> Any:
        if _declined.get() == family:
            return original.call_boxed(keyset, *arguments, **keywords)
        options = dict(keywords)
        outs = [*map(options.pop, out_names)]
        try:
            if family not in _SWITCH.families.get(key, ()):
                raise DeclinedError(switch.EXCLUDED)
            _require_ours(tensor_names, arguments)
            found = function(*arguments, **options)
            results = [x if isinstance(x, tuple) else (x, row_major(x.shape)) for x in found]
            if not all(map(fits, results, outs)):
                raise DeclinedError("out has another shape or dtype")
        except DeclinedError as declined:
            _SWITCH.left(family, key, str(declined), str(operator), arguments[: len(tensor_names)])
        else:
            _SWITCH.took(family, key)
            tensors = [*(map(fill, results, outs) if outs else map(restrided, results))]
            return tuple(tensors) if len(tensors) > 1 else tensors[0]
        token = _declined.set(family)
        try:
            return original.call_boxed(keyset, *arguments, **keywords)
        finally:
            _declined.reset(token)

    # After a graph break, Dynamo would trace any Python that the program reaches.
    return torch.compiler.disable(kernel)


def _require_ours(names: list[str], arguments: Sequence[Tensor]) -> None:
    """The tensors, which have these names, come first."""
    dtype, device = arguments[0].dtype, arguments[0].device
    if dtype not in _DTYPES:
        raise DeclinedError(switch.DTYPE)
    for name, x in zip(names, arguments, strict=False):
        if x.dtype != (torch.int32 if name == "pivots" else dtype) or x.device != device:
            raise DeclinedError(switch.BAD_ARGUMENTS)
        if not x.numel():
            raise DeclinedError(switch.EMPTY)
        if max(x.shape[-2:], default=0) > MAX_EXTENT:
            raise DeclinedError(switch.TOO_LARGE)
