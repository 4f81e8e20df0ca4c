"""`vjp`."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import cholsolve
from cholsolve.api import placement
from cholsolve.api.call import Array
from cholsolve.api.habits import read_habits
from cholsolve.api.rules import refuse_scipy_pair
from cholsolve.grad import factored
from cholsolve.grad.backend import Backend
from cholsolve.grad.cofactors import cofactors
from cholsolve.grad.step import (
    DIFFERENTIABLE,
    Operand,
    Step,
    fuller_call,
    gradients,
    kept,
    no_gradient,
    require_reduced,
)
from cholsolve.runtime.device import Device
from cholsolve.runtime.lifetime import keep_until_done

_signature = functools.cache(inspect.signature)


def vjp(
    fn: Callable[..., Any], *inputs: Array, **options: Any
) -> tuple[Any, Callable[[Any], tuple[Array, ...]]]:
    """Call `fn(*inputs, **options)`, a function of cholsolve, and return (result, pullback).

    `pullback(cotangent)` takes the gradient of a real loss with respect to the result, with None
    for an unused member of a tuple, and returns a tuple of its gradients with respect to the
    inputs. It never waits, and reads the inputs and the result, which must not change meanwhile.

    The gradient of a complex z = x + iy is d/dx + i d/dy, and that of a Hermitian input is
    Hermitian. A gradient that does not exist is NaN.
    """
    names, options = _bind(fn, inputs, options)
    devices, arrays = zip(*map(placement.locate, inputs, names), strict=True)
    device = devices[0]
    for name, where, array in zip(names, devices, arrays, strict=True):
        _require_usable(name, array, where, device)
    if fn.__name__ == "qr":
        require_reduced(options["mode"], arrays[0].shape)

    name, options, asked = fuller_call(fn.__name__, options)
    with _working_on(device, inputs, arrays):
        result = getattr(factored if name.startswith("solve_by") else cholsolve, name)(
            *arrays, **options
        )
        results = tuple(result) if isinstance(result, tuple) else (result,)
        real = results[0].real.dtype
        floats = [x if x.dtype.kind in "fc" else x.astype(real) for x in arrays]
    operands = [Operand(x.shape, x.dtype, x.dtype.kind == "c", True) for x in floats]
    step = Step(name, options, operands, *kept(name, floats, results))
    returned = result if asked is None else results[asked]
    backend = _backend(device is None)

    def pullback(cotangent: Any) -> tuple[Array, ...]:
        xp, given = backend.xp, _members(cotangent, returned)
        cotangents: list[Array | None] = [None] * len(results)
        with _working_on(device, (*inputs, *given), (*arrays, cotangents), step):
            for place, member in enumerate(given, asked or 0):
                cotangents[place] = _cotangent(xp, device, member, results[place])
            if all(g is None for g in cotangents):
                return tuple(xp.zeros(x.shape, x.dtype) for x in operands)
            return tuple(xp.asarray(g, order="C") for g in gradients(backend, step, cotangents))

    return returned, pullback


def _bind(
    fn: Callable[..., Any], inputs: tuple[Array, ...], options: dict[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """The names of the inputs, and every option."""
    name = getattr(fn, "__name__", repr(fn))
    if not inspect.isfunction(fn) or getattr(cholsolve, name, None) is not fn:
        raise TypeError(f"vjp takes a function of cholsolve, such as cholsolve.solve, not {fn!r}")
    if name not in DIFFERENTIABLE:
        raise no_gradient(name)
    options = read_habits(name, inputs, options)
    parameters = _signature(fn).parameters
    names = [key for key in parameters if key in ("a", "factor", "b")]
    if len(inputs) != len(names):
        raise TypeError(
            f"pass {' and '.join(names)} of {name} by position and its options by keyword, "
            f"not {len(inputs)} arguments by position"
        )
    if names[0] == "factor":
        refuse_scipy_pair(f"vjp({name}, c, ...)", inputs[0])
    if options.get("out") is not None:
        raise ValueError("vjp takes no out, which could overwrite what the backward pass reads")
    bound = _signature(fn).bind(*inputs, **options)
    bound.apply_defaults()
    return names, {key: value for key, value in bound.arguments.items() if key not in names}


def _members(cotangent: Any, result: Any) -> tuple[Any, ...]:
    if not isinstance(result, tuple):
        return (cotangent,)
    if not isinstance(cotangent, tuple | list) or len(cotangent) != len(result):
        fields = ", ".join(result._fields)  # type: ignore[attr-defined]
        raise TypeError(f"the cotangent must be a tuple ({fields}), with None for an unused member")
    return tuple(cotangent)


def _cotangent(xp: Any, device: Device | None, given: Any, result: Array) -> Array | None:
    if given is None or result.dtype.kind == "i":
        return None
    if isinstance(given, int | float | complex | np.number):
        g = xp.full((), given)
    else:
        where, g = placement.locate(given, "the cotangent")
        _require_usable("the cotangent", g, where, device)
    if g.shape != result.shape:
        raise ValueError(f"the cotangent has shape {g.shape}, but the result has {result.shape}")
    if not np.can_cast(g.dtype, result.dtype, "same_kind"):
        raise TypeError(f"the cotangent has dtype {g.dtype}, but the result has {result.dtype}")
    return g.astype(result.dtype, copy=False)


def _require_usable(name: str, array: Array, where: Device | None, device: Device | None) -> None:
    if where is not device:
        its, first = (d or "the host" for d in (where, device))
        raise ValueError(
            f"the arrays must be on one device, but the first is on {first} and {name} on {its}"
        )
    if where is not None and not placement.is_aligned(array):
        raise ValueError(f"{name} is not aligned to its element size, which CuPy's kernels need")


@contextlib.contextmanager
def _working_on(
    device: Device | None, given: tuple[Array, ...], adopted: tuple[Array, ...], read: object = None
) -> Iterator[None]:
    """Makes the device current for CuPy's own kernels, and holds their memory until they end."""
    with np.errstate(all="ignore"):
        if device is None:
            yield
            return
        from cholsolve.runtime.cuda import keeping_for_graph

        with device.activated(), keeping_for_graph(read):
            yield
            if any(hasattr(x, "__dlpack__") and type(x) is not type(adopted[0]) for x in given):
                keep_until_done(device, adopted)


@functools.cache
def _backend(on_host: bool) -> Backend:
    xp: Any = np
    if not on_host:
        import cupy

        xp = cupy
    return Backend(
        xp,
        cholsolve,
        cast=lambda x, dtype: x.astype(dtype, copy=False),
        empty=lambda like, shape: xp.empty(shape, like.dtype),
        eye=lambda like: xp.eye(like.shape[-1], dtype=like.real.dtype),
        cofactors=functools.partial(cofactors, xp),
        differentiated=False,
    )
