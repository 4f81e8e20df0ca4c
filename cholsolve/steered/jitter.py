"""Factors again, with a larger diagonal, the matrices that failed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cholsolve.algorithms.cholesky import refactor_with_jitter
from cholsolve.algorithms.chunks import CHUNK
from cholsolve.dispatch import INT32, Array, Job
from cholsolve.dispatch.failures import not_positive
from cholsolve.dispatch.placement import is_aligned
from cholsolve.dispatch.plans import enqueue
from cholsolve.dispatch.prepared import Direct
from cholsolve.runtime import Device


def with_jitter(job: Job, first: Direct, upper: bool, scale: float, tries: int, check: bool) -> Any:
    """`first` is the prepared call of `cholesky_ex`."""
    job.refuse_capture("cholesky_jitter always synchronizes")
    device, (a,) = job.device, job.inputs
    (factor, info), _ = first.enqueue(job.inputs)
    info, jitter = device.download(info), device.upload(np.zeros(*job.results[1]))
    if len(failed := info.ravel().nonzero()[0]):
        if job.on_host or a.dtype != job.dtype or not is_aligned(a):
            a = job.dense_copy()
        for _ in range(tries):
            for start in range(0, len(failed), CHUNK):
                some = failed[start : start + CHUNK]
                info.flat[some] = _retry(device, factor, jitter, a, some, scale, upper)
            if not len(failed := np.flatnonzero(info)):
                break
            scale *= 10
        if check:
            not_positive(f", even after {tries} tries with jitter").raise_for(info)
    return job.signature.pack(
        [*map(device.download, (factor, jitter))] if job.on_host else [factor, jitter]
    )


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
    arrays = factor, jitter, (info := device.empty(failed.shape, INT32)), a, indices
    enqueue(device, refactor_with_jitter, arrays, (2, 0, 0, 2, 2), (np.float64(scale),), (upper,))
    return device.download(info)
