"""Puts our kernels under JAX's own primitives, and takes them out again."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from cholsolve.dispatch import flag, switch
from cholsolve.dispatch.switch import DeclinedError, Enabled, Families, Switch
from cholsolve.jax import bridge, private
from cholsolve.jax.replacements import REPLACEMENTS
from cholsolve.launches.arguments import MAX_EXTENT
from cholsolve.tuning.table import DTYPES

# JAX's entries for each platform that we have taken over. None stands for its common rule.
_originals: dict[str, dict[Primitive, Any]] = {}


def enable(*, cpu: bool = False, only: Families = None, skip: Families = None) -> Enabled:
    """Run `jax.numpy.linalg`, `jax.scipy.linalg` and `jax.lax.linalg` on cholsolve's kernels.

    It takes effect at once and in every thread. Derivatives, `vmap`, sharding and the NaN of a
    failed matrix stay JAX's, and so does whatever cholsolve has no kernel for.

    Args:
        cpu: Take the CPU platform as well as CUDA. Its arrays are copied to the GPU and back, or
            run in the emulator, so this is for tests.
        only: The families to take, by default all: "cholesky", "trsm", "lu", "qr", "eigh", "eig"
            and "svd".
        skip: Families to leave to JAX.

    Returns:
        A context manager, which on exit undoes this call and no other. Its `taken` and `left`
        count calls by family, and its `str` is a table that says why calls were left. A call is
        counted when JAX compiles it, and not when it runs.

    Note:
        Calls can nest and repeat, and the latest decides the families. Each, and its undoing,
        clears JAX's caches, so every function is compiled again. Do neither while another thread
        is compiling. A function from `lower().compile()` keeps the kernels that it has.
    """
    return _SWITCH.enable(["cuda", "cpu"] if flag("cpu", cpu) else ["cuda"], only, skip)


def disable() -> None:
    """Undo every call of `enable`, and give JAX its own kernels back."""
    _SWITCH.disable()


def _install(families: dict[str, set[str]]) -> None:
    if not (families or _originals):
        return
    for platform in _originals.keys() - families.keys():
        entries = private.PLATFORM_LOWERINGS[platform]
        for primitive, original in _originals.pop(platform).items():
            if original:
                entries[primitive] = original
            else:
                del entries[primitive]
    for platform, taken in families.items():
        entries = private.PLATFORM_LOWERINGS[platform]
        originals = _originals.setdefault(platform, {p: entries.get(p) for p in REPLACEMENTS})
        for primitive, original in originals.items():
            own_rule = (original or private.COMMON_LOWERINGS[primitive]).rule
            rule = functools.partial(_lower, primitive, own_rule, platform, taken)
            mlir.register_lowering(primitive, rule, platform)
    jax.clear_caches()


_SWITCH = Switch("JAX", _install)


def _lower(
    primitive: Primitive,
    own_rule: Any,
    platform: str,
    taken: set[str],
    ctx: Any,
    *values: Any,
    **parameters: Any,
) -> Any:
    family, function = REPLACEMENTS[primitive]
    try:
        if family not in taken:
            raise DeclinedError(switch.EXCLUDED)
        # It must run where cholsolve is not installed, and only it can have symbolic shapes.
        if ctx.module_context.lowering_parameters.for_export:
            raise DeclinedError("exported")
        _require_ours(ctx.avals_in)
        run = functools.partial(bridge.call, bridge.device_of(platform))
        results = mlir.lower_fun(functools.partial(function, run))(ctx, *values, **parameters)
    except DeclinedError as declined:
        _SWITCH.left(family, platform, str(declined), primitive.name, ctx.avals_in)
    else:
        _SWITCH.took(family, platform)
        return results
    return own_rule(ctx, *values, **parameters)


def _require_ours(arrays: Sequence[Any]) -> None:
    batch = arrays[0].shape[:-2]
    if arrays[0].dtype.name not in DTYPES:
        raise DeclinedError(switch.DTYPE)
    for x in arrays:
        if x.shape[: len(batch)] != batch:
            raise DeclinedError(switch.BAD_ARGUMENTS)
        if not x.size:
            raise DeclinedError(switch.EMPTY)
        if max(x.shape[-2:]) > MAX_EXTENT:
            raise DeclinedError(switch.TOO_LARGE)
