"""`cholesky_jitter`, which factors again, from the host, the matrices that failed."""

import math
import numbers
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cholsolve.algorithms import cholesky as algorithm
from cholsolve.algorithms.chunks import CHUNK
from cholsolve.api.cholesky import factor_work, plan_factor
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.failures import not_positive
from cholsolve.dispatch.operation import operation
from cholsolve.dispatch.placement import is_aligned
from cholsolve.dispatch.plans import enqueue
from cholsolve.dispatch.signature import INT32, Array, Signature
from cholsolve.runtime.device import Device
from cholsolve.runtime.plan import Plan, Scalar
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


class JitterResult(NamedTuple):
    factor: Array
    jitter: Array


_JITTER = Signature("a(n,n) -> factor(n,n), jitter():real", JitterResult)


@operation(_JITTER)
def cholesky_jitter(
    a: Array, *, upper: bool = False, start: float | None = None, tries: int = 5, check: bool = True
) -> JitterResult:
    """Factor A + jitter I = L L^H or U^H U, with jitter only where A alone fails. Synchronizes.

    Try t = 0 .. tries - 1 has a jitter of start * 10**t * mean(diag A).

    Args:
        a: Hermitian, of shape (..., n, n). Only one triangle is read.
        upper: Read the upper triangle and return U, in place of the lower one and L.
        start: The first jitter over the mean diagonal. By default 1e-6 in single precision, and
            1e-10 in double.
        tries: The most times that a matrix is factored again.
        check: Raise if a matrix fails every try. If False, its factor holds NaN.

    Returns:
        (factor, jitter), of shapes (..., n, n) and (...). `jitter` is real: 0 where none was
        needed, and the last one tried where every try failed.

    Raises:
        NotPositiveDefiniteError: With `check`, if a matrix fails every try.

    Example:
        >>> cholsolve.cholesky_jitter([[[4, 2], [2, 10]], [[1, 1], [1, 1]]]).jitter
        array([0.e+00, 1.e-10])
    """
    call = Call(_JITTER, a)
    real = call.results[1][1]
    if start is None:
        start = 1e-6 if real.itemsize == 4 else 1e-10
    if not (isinstance(start, numbers.Real) and 0 < start < math.inf):
        raise ValueError(f"start must be a positive, finite number, not {start!r}")
    if not (isinstance(tries, numbers.Integral) and tries >= 0):
        raise ValueError(f"tries must be a whole number from 0 up, not {tries!r}")

    device = call.device_for(factor_work(call.inputs[0].shape))
    with device.activated():
        if device.current_stream().is_capturing():
            raise ValueError("cholesky_jitter always synchronizes, which graph capture forbids")
        a = call.dense_copy(device) if call.on_host else call.inputs[0]
        factor, info = device.empty(*call.results[0]), device.empty(call.batch, INT32)
        enqueue(device, plan_factor, (a, factor, info), (2, 2, 0), options=(upper,))
        info, jitter = device.download(info), device.upload(np.zeros(call.batch, real))

        scale = float(start)
        if info.any() and (a.dtype != call.dtype or not is_aligned(a)):
            a = call.dense_copy(device)
        for _ in range(tries):
            failed = np.flatnonzero(info)
            if not len(failed):
                break
            for first in range(0, len(failed), CHUNK):
                some = failed[first : first + CHUNK]
                info.flat[some] = _retry(device, factor, jitter, a, some, scale, upper)
            scale *= 10
        if call.on_host:
            factor, jitter = device.download(factor), device.download(jitter)
    if check:
        not_positive(f", even after {tries} tries with jitter").raise_for(info)
    return JitterResult(factor, jitter)


def _retry(
    device: Device,
    factor: Array,
    jitter: Array,
    a: Array,
    failed: NDArray[np.intp],
    scale: float,
    upper: bool,
) -> Array:
    """Factor the matrices with these flat indices again, and return their info."""
    # The extra axis gives one matrix alone an index too.
    index = np.unravel_index(failed, (*a.shape[:-2], 1))
    offsets = np.array([*a.strides[:-2], 0]) @ np.array(index) // a.dtype.itemsize
    indices = device.upload(np.stack([offsets, failed], axis=1))
    arrays = a, indices, factor, jitter, (info := device.empty(failed.shape, INT32))
    enqueue(device, _plan_retry, arrays, (2, 2, 2, 0, 0), (np.float64(scale),), (upper,))
    return device.download(info)


def _plan_retry(
    plan: Plan,
    table: Table,
    a: View,
    indices: View,
    factor: View,
    jitter: View,
    info: View,
    scale: Scalar,
    upper: bool,
) -> None:
    # Every retry uses the kernel of the whole batch, so that equal matrices give equal results.
    table = table.for_batch(a.count)
    if upper:
        a, factor = a.T, factor.T
    algorithm.refactor_with_jitter(plan, table, factor, jitter, info, a, indices, scale)
