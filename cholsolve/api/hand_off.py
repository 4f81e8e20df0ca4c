"""Matrices too large for our kernels: the only results that come from another library."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import nvtx

from cholsolve.api.call import Call
from cholsolve.api.signature import Array
from cholsolve.errors import LinAlgError
from cholsolve.runtime.executor import NVTX_DOMAIN


def hand_off(call: Call, name: str, check: bool, read: Callable[[Any, Array], Array]) -> Any:
    """The call's result, by `linalg.<name>` of `read(xp, matrix)` for each matrix.

    The matrices go one at a time, because the libraries fail a whole batch for one of them.
    """
    shape = call.inputs[0].shape
    device = call.device_for(call.work(0, math.prod(shape)))
    with device.activated(), device.library() as xp, nvtx.annotate("hand-off", domain=NVTX_DOMAIN):
        if device.current_stream().is_capturing():
            raise ValueError(
                f"a matrix of order {shape[-1]} is handed to CuPy, which graph capture forbids"
            )
        matrices = device.lend(call.dense_copy(device))
        results = [xp.full(shape, np.nan, dtype) for shape, dtype in call.results]
        info = np.ones(call.batch, np.int32)
        for index in np.ndindex(info.shape):
            if xp.isfinite(a := read(xp, matrices[index])).all():
                with contextlib.suppress(LinAlgError):
                    found = getattr(xp.linalg, name)(a)
                    for at, result in enumerate(results):
                        result[index] = found[at] if len(results) > 1 else found
                    info[index] = 0
        results = [*map(device.reclaim, results)]
        if call.on_host:
            results = [*map(device.download, results)]
    if check and call.signature.failure:
        call.signature.failure.raise_for(info)
    return call.signature.pack(results)
