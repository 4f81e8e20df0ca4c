"""A primitive that stands for one of our operations, and what runs when a program reaches it.

The compiled call holds only the operation's name and options. So it can be stored, and its batch
can be cut into shards.
"""

import atexit
import contextlib
import ctypes
import functools
import json
import math
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir

from cholsolve.dispatch import OPERATIONS, Array, Operation, Options, placement, switch
from cholsolve.dispatch.plans import fresh
from cholsolve.dispatch.prepared import Direct
from cholsolve.dispatch.switch import DeclinedError
from cholsolve.jax import private, xla
from cholsolve.runtime import Device

TARGET = "cholsolve"
_call_p = Primitive(TARGET)
_call_p.multiple_results = True


@functools.cache
def _gpu() -> ModuleType:
    placement.require_cuda()
    from cholsolve.jax import gpu  # Imports CuPy, which the CPU platform does not need.

    return gpu


@functools.cache
def _finish_before_exit() -> None:
    """XLA runs CPU programs in threads of its own, and waits for them at exit with the GIL held.
    A GPU program has by default made all its launches when its call returns."""

    def finish() -> None:
        for device in jax.local_devices(backend="cpu"):  # Each runs its programs in order.
            (-jax.device_put(np.float32(0), device)).block_until_ready()

    atexit.register(finish)


def device_of(platform: str) -> Device:
    """The one whose table says which calls we take."""
    if platform == "cpu":
        _finish_before_exit()
        return placement.host_device()
    device: Device = _gpu().device_at(jax.local_devices(backend=platform)[0].local_hardware_id)
    return device


def call(device: Device, name: str, *arrays: Array, **options: Any) -> Sequence[Array]:
    """The results of an operation on traced arrays, if one plan computes them."""
    operation, layouts = OPERATIONS[name], tuple(fresh(x.shape, x.dtype) for x in arrays)
    prepared = operation.prepare(device, layouts, operation.default_options | options)
    if not isinstance(prepared, Direct):
        raise DeclinedError(switch.TOO_LARGE)
    # As under JAX's own kernels, so that a program needs no more memory for its largest arrays.
    reused = prepared.signature.in_place
    results: Sequence[Array] = _call_p.bind(
        *arrays,
        text=json.dumps([name, options]),
        results=tuple(prepared.results),
        reused=prepared.signature.names.index(reused) if reused else None,
    )
    return results


def _results(a: Any, *_: Any, results: Any, **__: Any) -> list[Any]:
    """Their batch is sharded as that of the first operand is."""
    batch = jax.sharding.PartitionSpec(*a.sharding.spec[: a.ndim - 2])
    sharding = a.sharding.update(spec=batch)
    return [a.update(shape=shape, dtype=dtype, sharding=sharding) for shape, dtype in results]


def _lower(ctx: Any, *values: Any, text: str, reused: int | None, **_: Any) -> Any:
    aliases = {} if reused is None else {reused: 0}
    rule = private.batched_custom_call(TARGET, operand_output_aliases=aliases, column_major=False)
    return rule(ctx, *values, call=text)


@functools.cache
def _decoded(text: bytes) -> tuple[Operation, Options]:
    name, options = json.loads(text)
    return OPERATIONS[name], OPERATIONS[name].default_options | options


def _on_host(_: xla.Frame, text: bytes, addresses: list[int], buffers: list[xla.Buffer]) -> None:
    operation, options = _decoded(text)
    arrays, count = [*map(_viewed, addresses, buffers)], len(operation.arrays)
    with _keeping_subnormals():
        found = operation.apply(arrays[:count], options)
    for result, values in zip(arrays[count:], found, strict=True):
        result[...] = values


@contextlib.contextmanager
def _keeping_subnormals() -> Iterator[None]:
    """XLA makes the CPU flush them, and the compiler and the emulator run in its thread."""
    libm, saved = ctypes.CDLL("libm.so.6"), ctypes.create_string_buffer(64)
    libm.fegetenv(saved)
    libm.fesetenv(ctypes.c_void_p(-1))  # FE_DFL_ENV
    try:
        yield
    finally:
        libm.fesetenv(saved)


def _viewed(address: int, buffer: xla.Buffer) -> Array:
    shape, dtype, _ = buffer
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def _on_card(
    frame: xla.Frame, text: bytes, addresses: list[int], buffers: list[xla.Buffer]
) -> None:
    _gpu().run(frame, *_decoded(text), addresses, buffers)


_call_p.def_abstract_eval(_results)
mlir.register_lowering(_call_p, _lower)
# None of these starts a backend. They last, since a compiled program may outlive `enable`.
xla.register(TARGET, "cpu", _on_host)
xla.register(TARGET, "CUDA", _on_card)
jax.ffi.register_ffi_target_as_batch_partitionable(TARGET)
