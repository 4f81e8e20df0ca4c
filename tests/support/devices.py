"""Arrays of any layout, streams and graphs, alike on a GPU and in the emulator."""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cholsolve.emulator.device import Emulator
from cholsolve.emulator.memory import EmulatedArray, aligned_bytes
from cholsolve.runtime.executor import Executable
from cholsolve.runtime.plan import Grid, Plan
from cholsolve.runtime.view import dense

LAYOUTS = ("C", "F", "strided", "reversed", "padded", "offset", "misaligned", "batch last")


def laid_out(values, layout):
    """A host copy of `values` in the given layout, inside a buffer of junk."""
    values = np.asarray(values)
    shape, size, ndim = values.shape, values.itemsize, values.ndim

    def buffer(shape, skip=0):
        raw = aligned_bytes(int(np.prod(shape)) * size + skip)
        raw[...] = 0xFF
        return np.ndarray(shape, values.dtype, raw, skip)

    if layout == "F" and ndim > 1:
        view = buffer((*shape[:-2], shape[-1], shape[-2])).swapaxes(-1, -2)
    elif layout == "batch last":
        view = buffer(shape[::-1]).T
    elif layout == "strided":
        view = buffer([2 * n + 1 for n in shape])[(slice(1, None, 2),) * ndim]
    elif layout == "reversed":
        view = buffer(shape)[(slice(None, None, -1),) * ndim]
    elif layout == "padded":
        view = buffer((*shape[:-1], -(-shape[-1] // 4) * 4 + 4))[..., : shape[-1]]
    else:
        view = buffer(shape, {"offset": size, "misaligned": max(1, size // 2)}.get(layout, 0))
    view[...] = values
    return view


def put(device, values, layout=None):
    """Copy a host view to the device with its strides and alignment, and no slack."""
    view = np.asarray(values) if layout is None else laid_out(values, layout)
    if view.size == 0:
        return device.empty(view.shape, view.dtype)
    low, high = byte_bounds(view)
    raw = aligned_bytes(low % 16 + high - low)
    raw[...] = 0xFF
    offset = low % 16 + view.ctypes.data - low
    copy = np.ndarray(view.shape, view.dtype, raw, offset, view.strides)
    copy[...] = view
    return alias(device.upload(raw), view.shape, view.dtype, offset, view.strides)


def alias(array, shape, dtype, offset, strides):
    """Another view of the memory of `array`, starting `offset` bytes after its first element."""
    if isinstance(array, EmulatedArray):
        allocation = array.data.allocation
        offset += array.data.ptr - allocation.begin
        values = np.ndarray(shape, dtype, allocation.buffer, offset, strides)
        return EmulatedArray(array.device, values, allocation)
    return type(array)(shape, dtype, memptr=array.data + offset, strides=strides)


def index(array, key):
    if isinstance(array, EmulatedArray):
        return EmulatedArray(array.device, array.values[key], array.data.allocation)
    return array[key]


def untouched(device, size):
    """Bytes that cost the emulator nothing until they are used."""
    if not isinstance(device, Emulator):
        return device.empty((size,), np.dtype(np.uint8))
    raw = aligned_bytes(size)
    return EmulatedArray(device, raw, device.memory.register(raw, initialised=True))


def assign(array, values):
    if isinstance(array, EmulatedArray):
        array.values[...] = values
    else:
        import cupy

        array[...] = cupy.asarray(values)


def get(array):
    if isinstance(array, EmulatedArray):
        return array.device.download(array)
    if array.size == 0 or not any(at % array.itemsize for at in (array.data.ptr, *array.strides)):
        return array.get()
    # CuPy's own kernels cannot read a misaligned array, so fetch its bytes.
    reaches = [stride * (n - 1) for stride, n in zip(array.strides, array.shape, strict=True)]
    low, high = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + array.itemsize
    raw = alias(array, (high - low,), np.uint8, low, (1,)).get()
    return np.ndarray(array.shape, array.dtype, raw, -low, array.strides).copy()


def using(device, stream):
    return device.using(stream) if isinstance(device, Emulator) else stream


def synchronize(device):
    device.current_stream().synchronize()


def launch(device, kernel, blocks, *arguments):
    """Run one kernel through the executor. Arrays become pointers."""
    plan = Plan(len(arguments))
    is_array = [hasattr(a, "data") and not isinstance(a, np.generic) for a in arguments]
    views = (dense(at, a.dtype, a.shape) if is_array[at] else a for at, a in enumerate(arguments))
    plan.main.launch(kernel, Grid(blocks), *views)
    Executable(plan, device).run(
        [a.data.ptr if is_array[at] else 0 for at, a in enumerate(arguments)]
    )
