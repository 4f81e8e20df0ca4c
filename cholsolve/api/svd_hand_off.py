"""Matrices too large for the SVD kernels, which go to the device's library one at a time.

One matrix is what CuPy gives to cuSOLVER's `gesvd`. A batch could reach the approximate `gesvda`,
and would fail as a whole.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import nvtx

from cholsolve.algorithms.chunks import chunks
from cholsolve.algorithms.svd import LARGEST_ORDER
from cholsolve.api.call import Call
from cholsolve.api.plans import enqueue
from cholsolve.api.signature import Array
from cholsolve.errors import LinAlgError
from cholsolve.launches.util import convert
from cholsolve.runtime.device import Device
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table

# Is given the array library and one matrix of each operand, and returns each result.
Solver = Callable[..., Sequence[Array]]


def is_handed_off(call: Call) -> bool:
    shape = call.inputs[0].shape
    return len(shape) > 1 and min(shape[-2:]) > LARGEST_ORDER and 0 not in call.batch


def hand_off(call: Call, solver: Solver, hermitian: bool, check: bool) -> Any:
    """The call's result. Those of a matrix that fails are NaN, or -1."""
    shape = call.inputs[0].shape
    device = call.device_for(call.work(0, math.prod(shape)))
    with device.activated(), device.library() as xp, nvtx.annotate("hand-off", domain=NVTX_DOMAIN):
        if device.current_stream().is_capturing():
            raise ValueError(
                f"a matrix of shape {shape[-2:]} is handed to CuPy, which graph capture forbids"
            )
        operands = [device.lend(_dense(call, device, x)) for x in call.inputs]
        operands = [xp.broadcast_to(x, call.batch + x.shape[-2:]) for x in operands]
        results = [xp.full(s, -1 if t.kind == "i" else np.nan, t) for s, t in call.results]
        info = np.ones(call.batch, np.int32)
        for index in np.ndindex(info.shape):
            a, *others = (x[index] for x in operands)
            if hermitian:
                a = xp.tril(a, -1) + xp.tril(a, -1).conj().T + xp.diag(a.diagonal().real)
            if xp.isfinite(a).all():
                with contextlib.suppress(LinAlgError), np.errstate(over="ignore", invalid="ignore"):
                    for result, found in zip(results, solver(xp, a, *others), strict=True):
                        result[index] = found
                    info[index] = 0
        results = [*map(device.reclaim, results)]
        if call.on_host:
            results = [*map(device.download, results)]
    if check and call.signature.failure:
        call.signature.failure.raise_for(info)
    return call.signature.pack(results)


def _dense(call: Call, device: Device, operand: Array) -> Array:
    if call.on_host:
        return device.upload(np.asarray(operand, call.dtype, order="C"))
    copy = device.empty(operand.shape, call.dtype)
    enqueue(device, _plan_copy, (operand, copy), (min(2, len(operand.shape)),) * 2)
    return copy


def _plan_copy(plan: Plan, table: Table, a: View, copy: View) -> None:
    for source, target in chunks(plan, copy.dtype, [a], [copy]):
        convert(plan.main, target, source)


def _times(x: Array, exponent: int) -> Array:
    """2^exponent x, by factors that single precision holds."""
    while exponent:
        step = max(-126, min(exponent, 126))
        x, exponent = x * 2.0**step, exponent - step
    return x


def _scaled(xp: Any, a: Array) -> tuple[Array, int]:
    """2^-e A with entries near 1, and e."""
    sizes = xp.maximum(abs(a.real), abs(a.imag))
    exponent = math.frexp(xp.where(xp.isfinite(sizes), sizes, 0).max())[1] if a.size else 0
    return _times(a, -exponent), exponent


def svd(xp: Any, a: Array, *, full: bool, vectors: bool) -> Sequence[Array]:
    a, exponent = _scaled(xp, a)
    if not vectors:
        return [_times(xp.linalg.svd(a, compute_uv=False), exponent)]
    u, s, vh = xp.linalg.svd(a, full_matrices=full)
    return u, _times(s, exponent), vh


def matrix_rank(xp: Any, a: Array, *, rtol: float, atol: float) -> Sequence[Array]:
    a, exponent = _scaled(xp, a)
    s = xp.linalg.svd(a, compute_uv=False).astype(np.float64)
    return [((s > rtol * s[0]) & (s > _times(atol, -exponent))).sum()]


def pinv(xp: Any, a: Array, *, rtol: float) -> Sequence[Array]:
    a, exponent = _scaled(xp, a)
    u, s, vh = xp.linalg.svd(a, full_matrices=False)
    rank = int((s > rtol * s[0]).sum())
    return [_times((vh[:rank].conj().T / s[:rank]) @ u[:, :rank].conj().T, -exponent)]


def lstsq(xp: Any, a: Array, b: Array, *, rtol: float) -> Sequence[Array]:
    (a, of_a), (b, of_b) = _scaled(xp, a), _scaled(xp, b)
    u, s, vh = xp.linalg.svd(a, full_matrices=False)
    rank = int((s > rtol * s[0]).sum())
    c = u[:, :rank].conj().T @ b
    x = (vh[:rank].conj().T / s[:rank]) @ c
    squares = (abs(_times(b - u[:, :rank] @ c, of_b)) ** 2).sum(axis=0)
    return _times(x, of_b - of_a), squares, rank, _times(s, of_a)
