"""`solve_refined`, which the host steers: it stops when every matrix has its verdict."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cholsolve.algorithms import refine as algorithm
from cholsolve.algorithms.chunks import CHUNK
from cholsolve.api.cholesky import cho_solve, cholesky
from cholsolve.api.lu import lu_factor, lu_solve
from cholsolve.api.solve import by_assumption, solve_ex
from cholsolve.dispatch.call import Call
from cholsolve.dispatch.operation import operation
from cholsolve.dispatch.plans import enqueue
from cholsolve.dispatch.signature import INT32, Array
from cholsolve.launches.refine import LAST_STEP, PENDING
from cholsolve.runtime.device import Device


class RefinedResult(NamedTuple):
    result: Array
    iterations: Array


_signature = by_assumption("a(n,n), b(n,k?) -> x(n,k?), iterations():int32", RefinedResult)


@operation(_signature)
def solve_refined(
    a: Array, b: Array, *, assume_a: str = "gen", upper: bool = False, check: bool = True
) -> RefinedResult:
    """Solve A X = B in double precision, from a factorization in single precision. Synchronizes.

    Residuals in double precision correct X until it is as accurate as that of `solve`. This pays
    for a large matrix with few right-hand sides, on a card whose FP64 is slow.

    Args:
        a: Shape (..., n, n). With `b` it must promote to float64 or complex128.
        b: Shape (..., n, k), or one vector of shape (n,).
        assume_a: "gen" factors by LU. "pos" factors by Cholesky, and reads one triangle.
        upper: With "pos", read the upper triangle in place of the lower.
        check: Raise if a matrix fails. If False, its result is NaN.

    Returns:
        (result, iterations). X has the shape that `solve` gives. `iterations` is int32, with the
        number of corrections for each matrix. It is -1 for one that was solved again in double
        precision, because it did not converge or single precision could not hold it.

    Raises:
        TypeError: For single-precision operands.
        LinAlgError: With `check`, as for `solve`.

    Example:
        >>> a = [[[1, 1], [1, 3]], [[1, 1], [1, 1 + 2**-40]]]
        >>> cholsolve.solve_refined(a, [1, 1]).iterations
        array([ 0, -1], dtype=int32)
    """
    call = Call(_signature(assume_a), a, b)
    if call.dtype.char not in "dD":
        raise TypeError(
            f"a and b have dtype {call.dtype}, but solve_refined is for double precision: use "
            "solve, or cast them"
        )
    n = call.sizes["n"]
    device = call.device_for(call.work(4 * n) + call.work(n, math.prod(call.inputs[0].shape) // 3))
    with device.activated():
        if device.current_stream().is_capturing():
            raise ValueError("solve_refined always synchronizes, which graph capture forbids")
        a, b = call.dense_copy(device), call.dense_copy(device, 1)
        x = device.empty((*call.batch, n, call.sizes.get("k?", 1)), call.dtype)
        iterations, info = np.zeros(call.batch, np.int32), np.zeros(call.batch, np.int32)
        read = "all" if assume_a == "gen" else "upper" if upper else "lower"
        if 0 not in x.shape:
            iterations = _refine(device, x, a, b, read)
            given_up = np.flatnonzero(iterations < 0)
            for first in range(0, len(given_up), CHUNK):
                some = given_up[first : first + CHUNK]
                info.flat[some] = _solve_again(device, x, a, b, some, assume_a)
        if len(b.shape) == 1:
            columns, x = x, device.empty(*call.results[0])
            enqueue(device, algorithm.spread, (columns, x), (2, 1))
        if call.on_host:
            results = device.download(x), iterations
        else:
            results = x, device.upload(iterations)
    if check and call.signature.failure:
        call.signature.failure.raise_for(info)
    return RefinedResult(*results)


def _refine(device: Device, x: Array, a: Array, b: Array, read: str) -> NDArray[np.int32]:
    """Fills in the triangle of `a` that is not `read`. Returns the verdicts."""
    single, rank = (
        np.dtype(np.complex64 if a.dtype.kind == "c" else np.float32),
        min(2, len(b.shape)),
    )
    rounded, norms = (
        device.empty(a.shape, single),
        device.empty((*a.shape[:-1], 2), np.dtype(float)),
    )
    enqueue(device, algorithm.narrow, (a, rounded, norms), (2, 2, 2), options=(read,))
    # A factorization that fails gives NaN, for which the first step gives up.
    solver: Callable[[Array], Array]
    if read == "all":
        solver = partial(lu_solve, lu_factor(rounded))
    else:
        solver = partial(cho_solve, cholesky(rounded, out=rounded, check=False))

    residual, verdicts = device.empty(x.shape, single), device.empty(x.shape[:-2], INT32)
    enqueue(device, algorithm.spread, (b, residual), (rank, 2))
    for step in range(LAST_STEP + 1):
        residual = solver(residual)
        arrays, ranks = (a, norms, b, x, residual, verdicts), (2, 2, rank, 2, 2, 0)
        enqueue(device, algorithm.step, arrays, ranks, [np.int32(step)], (step == 0,))
        if PENDING not in (found := device.download(verdicts)):
            break
    return found


def _solve_again(
    device: Device, x: Array, a: Array, b: Array, flat: NDArray[np.intp], assume_a: str
) -> NDArray[np.int32]:
    """Solve the systems with these flat indices in double precision, and return their info."""

    def move(packed: Array, whole: Array, back: bool = False) -> Array:
        batch, size = whole.shape[:-2], math.prod(whole.shape[-2:])
        starts = size * np.arange(math.prod(batch)).reshape(batch)
        offsets = device.upload(np.broadcast_to(starts, x.shape[:-2]).flat[flat])
        ranks = 2, min(2, len(whole.shape)), 0
        enqueue(device, algorithm.move, (packed, whole, offsets), ranks, options=(back,))
        return packed

    matrices, rhs = (
        move(device.empty((len(flat), *like.shape[-2:]), x.dtype), whole)
        for like, whole in ((a, a), (x, b))
    )
    solved, info = solve_ex(matrices, rhs, assume_a=assume_a)
    move(solved, x, back=True)
    return device.download(info)
