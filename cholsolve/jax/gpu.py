"""Runs an operation on XLA's buffers, stream and allocator. Only these lines need a GPU."""

import functools

import cupy

from cholsolve.dispatch import Operation, Options
from cholsolve.dispatch.plans import Layout, fresh
from cholsolve.dispatch.prepared import Direct
from cholsolve.jax import xla
from cholsolve.runtime.cuda import Handle, device_at
from cholsolve.runtime.device import Stream
from cholsolve.runtime.executor import RANGES


def run(
    frame: xla.Frame,
    operation: Operation,
    options: Options,
    addresses: list[int],
    buffers: list[xla.Buffer],
) -> None:
    """The buffers are this device's shards of the operands, and then of the results."""
    index = xla.get_device(frame).device_ordinal
    device, stream = device_at(index), _stream(index, xla.get_stream(frame).stream)
    # A result that may be in an operand's memory goes as `out`.
    given = len(operation.arrays) + bool(operation.usual.in_place)
    blocks: list[tuple[int, int]] = []
    RANGES.push_range(message=operation.name)
    try:
        prepared = operation.prepare(device, tuple(buffers[:given]), options, _layout)
        if not isinstance(prepared, Direct) or buffers[given:] != [
            (*result, 0) for result in prepared.results
        ]:
            raise RuntimeError(
                f"this program was compiled for another card, tuning or release of cholsolve, and "
                f"{device} cannot run its {operation.name}: compile it again, or skip that family"
            )
        with device.activated():
            prepared.launch(addresses, stream, functools.partial(xla.allocate, frame, blocks))
    finally:
        RANGES.pop_range()
        for block in blocks:  # At once, as JAX's own kernels do: XLA reuses it in stream order.
            xla.free(frame, *block)


@functools.lru_cache(maxsize=256)
def _stream(device: int, handle: int) -> Stream:
    return cupy.cuda.Stream.from_external(Handle(handle))


def _layout(buffer: xla.Buffer) -> Layout:
    shape, dtype, residue = buffer
    return fresh(shape, dtype)._replace(residue=residue)
