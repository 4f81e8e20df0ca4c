"""`cholesky_jitter`."""

import math
import numbers
from typing import NamedTuple

import numpy as np
import nvtx
from numpy.typing import NDArray

from cholsolve.algorithms import cholesky as algorithm
from cholsolve.algorithms.chunks import CHUNK
from cholsolve.api.call import Array, Call
from cholsolve.api.cholesky import cholesky_work, factor_with_info
from cholsolve.api.copies import dense_on_device
from cholsolve.api.habits import reads_habits
from cholsolve.api.placement import is_aligned
from cholsolve.api.rules import raise_if_not_positive
from cholsolve.runtime.device import Device
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


class JitterResult(NamedTuple):
    factor: Array
    jitter: Array


@reads_habits
def cholesky_jitter(
    a: Array, *, upper: bool = False, start: float | None = None, tries: int = 5, check: bool = True
) -> JitterResult:
    """Like `cholesky`, but factors each failed matrix again with jitter: returns (factor, jitter).

    Try t = 0 .. tries - 1 adds start * 10**t * mean(diag A) to the diagonal. `start` defaults to
    1e-6 in single precision and 1e-10 in double. `jitter` is real, with the batch's shape: the
    amount added, 0 where none was needed, and the last one tried where all failed.

    Always waits. With `check`, raises NotPositiveDefiniteError if a matrix fails every try.
    """
    with nvtx.annotate("cholesky_jitter", domain=NVTX_DOMAIN):
        call = Call(None, a=a)
        real, shape = np.finfo(call.dtype).dtype, call.inputs[0].shape
        if start is None:
            start = 1e-6 if real.itemsize == 4 else 1e-10
        if not (isinstance(start, numbers.Real) and 0 < start < math.inf):
            raise ValueError(f"start must be a positive, finite number, not {start!r}")
        if not (isinstance(tries, numbers.Integral) and tries >= 0):
            raise ValueError(f"tries must be a whole number from 0 up, not {tries!r}")

        device = call.device_for(cholesky_work(shape))
        with device.activated():
            if device.current_stream().is_capturing():
                raise ValueError("cholesky_jitter always waits, which graph capture forbids")
            a = dense_on_device(call, device) if call.on_host else call.inputs[0]
            factor, info = factor_with_info(a, upper, None, with_info=True, check=True)
            assert info is not None
            jitter = device.upload(np.zeros(shape[:-2], real))

            scale = float(start)
            if info.any() and (a.dtype != call.dtype or not is_aligned(a)):
                a = dense_on_device(call, device)
            for _ in range(tries):
                failed = np.flatnonzero(info)
                if not len(failed):
                    break
                for first in range(0, len(failed), CHUNK):
                    picked = failed[first : first + CHUNK]
                    info.flat[picked] = _retry(device, factor, jitter, a, picked, scale, upper)
                scale *= 10
            if call.on_host:
                factor, jitter = device.download(factor), device.download(jitter)
        if check:
            raise_if_not_positive(info, f", even after {tries} tries with jitter")
        return JitterResult(factor, jitter)


def _retry(
    device: Device,
    factor: Array,
    jitter: Array,
    a: Array,
    picked: NDArray[np.intp],
    scale: float,
    upper: bool,
) -> Array:
    """Factor the picked matrices again, and return their info."""
    # The extra axis gives one matrix alone an index too.
    index = np.unravel_index(picked, (*a.shape[:-2], 1))
    offsets = np.array([*a.strides[:-2], 0]) @ np.array(index) // a.dtype.itemsize
    call = Call(
        factor, 1, a=a, jitter=jitter, picks=device.upload(np.stack([offsets, picked], axis=1))
    )
    return call.run(
        _plan_retry,
        (bool(upper),),
        shape=a.shape,
        work=0,
        info_shape=picked.shape,
        check=True,
        scalars=(np.float64(scale),),
    )[1]


def _plan_retry(
    plan: Plan,
    table: Table,
    a: View,
    jitter: View,
    picks: View,
    factor: View,
    info: View,
    scale: Scalar,
    upper: bool,
) -> None:
    # Every retry uses the kernel of the whole batch, so that equal matrices give equal results.
    table = table.for_batch(a.count)
    if upper:
        a, factor = a.T, factor.T
    algorithm.refactor_with_jitter(plan, table, factor, jitter, info.as_scalars(), a, picks, scale)
