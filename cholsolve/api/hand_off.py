"""Eigenproblems too large for our kernels: the only results that come from another library."""

import contextlib
import math
from typing import Any

import numpy as np
import nvtx
from numpy.typing import NDArray

from cholsolve.api.call import ELEMENT_WORK, Array, Call
from cholsolve.api.copies import dense_on_device
from cholsolve.errors import LinAlgError
from cholsolve.runtime.executor import NVTX_DOMAIN


def hand_off(
    call: Call, upper: bool | None, value_type: np.dtype[Any], vector_type: np.dtype[Any] | None
) -> tuple[Array, Array, NDArray[np.int32]]:
    """Eigenvalues, eigenvectors or None, and `info`. `upper` is None for a general matrix.

    The matrices go one at a time, because the libraries fail a whole batch for one of them.
    """
    shape = call.inputs[0].shape
    device = call.device_for(math.prod(shape) * ELEMENT_WORK)
    with device.activated(), device.library() as xp, nvtx.annotate("hand-off", domain=NVTX_DOMAIN):
        if device.current_stream().is_capturing():
            raise ValueError(
                f"a matrix of order {shape[-1]} is handed to CuPy, which graph capture forbids"
            )
        matrices = device.lend(dense_on_device(call, device))
        values = xp.full(shape[:-1], np.nan, value_type)
        vectors = None if vector_type is None else xp.full(shape, np.nan, vector_type)
        info = np.ones(shape[:-2], np.int32)
        for index in np.ndindex(info.shape):
            a = matrices[index]
            if upper is not None:
                a = xp.tril(a.conj().T if upper else a, -1) + xp.diag(a.diagonal().real)
            if not xp.isfinite(a).all():
                continue
            with contextlib.suppress(LinAlgError):
                if vectors is None:
                    values[index] = (xp.linalg.eigvals if upper is None else xp.linalg.eigvalsh)(a)
                else:
                    values[index], vectors[index] = (
                        xp.linalg.eig if upper is None else xp.linalg.eigh
                    )(a)
                info[index] = 0

        def returned(array: Array) -> Array:
            return device.download(device.reclaim(array)) if call.on_host else device.reclaim(array)

        return returned(values), None if vectors is None else returned(vectors), info
