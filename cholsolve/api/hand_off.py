"""Matrices too large for our kernels: the only results that come from another library."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import nvtx

from cholsolve.api.call import Call
from cholsolve.api.signature import Array
from cholsolve.errors import LinAlgError
from cholsolve.runtime.device import Device
from cholsolve.runtime.executor import NVTX_DOMAIN

CHUNK_BYTES = 2**31 - 1  # The most that XsyevBatched takes at once.

# Is given the device, its array library, and a stack of each operand, of which it may overwrite
# the first. Returns a stack of each result, or raises LinAlgError if any matrix fails.
Solver = Callable[..., Sequence[Array]]


def refuse_capture(device: Device, order: int) -> None:
    if device.current_stream().is_capturing():
        raise ValueError(
            f"a matrix of order {order} is handed to CuPy, which graph capture forbids"
        )


def hand_off(
    call: Call,
    solver: Solver,
    check: bool,
    read: Callable[[Any, Array], Array] = lambda xp, a: a.copy(),
    chunk_bytes: int = CHUNK_BYTES,
) -> Any:
    """The call's result, by one call of `solver` for each chunk, which has at least one matrix.

    `read(xp, a)` copies what counts of the first operand. If that holds NaN or Inf, or `solver`
    fails for it, that matrix's results are NaN, or -1 if they are integers.
    """
    shape, count, axes = call.inputs[0].shape, math.prod(call.batch), len(call.batch)
    device = call.device_for(call.work(0, count * math.prod(shape[-2:])))
    with device.activated(), device.library() as xp, nvtx.annotate("hand-off", domain=NVTX_DOMAIN):
        refuse_capture(device, min(shape[-2:]))
        dense = (device.lend(call.dense_copy(device, at)) for at in range(len(call.inputs)))
        cores = [
            x.shape[-2:] if core.axes else ()
            for x, core in zip(call.inputs, call.signature.operands, strict=True)
        ]
        matrices, *others = (
            xp.broadcast_to(x, call.batch + core).reshape(count, *core)
            for x, core in zip(dense, cores, strict=True)
        )
        results = [xp.empty(shape, dtype) for shape, dtype in call.results]
        stacks = [x.reshape(count, *x.shape[axes:]) for x in results]
        info = np.zeros(count, np.int32)
        step = max(1, chunk_bytes // matrices[0].nbytes)
        chunks = [slice(start, min(start + step, count)) for start in range(0, count, step)]
        while chunks:
            a = read(xp, matrices[chunk := chunks.pop()])
            info[chunk] = ~device.download(device.reclaim(xp.isfinite(a).all(axis=(1, 2))))
            for at in np.flatnonzero(info[chunk]):
                a[at] = 0
            try:
                found = solver(device, xp, a, *(x[chunk] for x in others))
            except LinAlgError:  # The libraries fail a whole chunk for one matrix, so halve it.
                info[chunk], middle = 1, (chunk.start + chunk.stop) // 2
                if len(a) > 1:
                    chunks += slice(chunk.start, middle), slice(middle, chunk.stop)
            else:
                for stack, part in zip(stacks, found, strict=True):
                    stack[chunk] = part
        for stack in stacks:
            for at in np.flatnonzero(info):
                stack[at] = -1 if stack.dtype.kind == "i" else np.nan
        results = [*map(device.reclaim, results)]
        if call.on_host:
            results = [*map(device.download, results)]
    if check and call.signature.failure:
        call.signature.failure.raise_for(info.reshape(call.batch))
    return call.signature.pack(results)
