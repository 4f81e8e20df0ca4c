"""`python -m cholsolve [FILE]`: factor a matrix, and report on the result."""

import math
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cholsolve import cholesky
from cholsolve.cli.matrix_file import read_matrix
from cholsolve.dispatch import OPERATIONS, Core, Shape
from cholsolve.dispatch.placement import host_device
from cholsolve.dispatch.plans import fresh
from cholsolve.dispatch.signature import common_dtype, require_core
from cholsolve.emulator.device import Emulator
from cholsolve.measure.inputs import adjoint


def gaussian_process_kernel(n: int = 512) -> NDArray[np.float64]:
    """A squared-exponential covariance of random points, plus observation noise."""
    points = np.random.default_rng(0).uniform(0, 10, n)
    kernel: NDArray[np.float64] = np.exp(-0.5 * np.subtract.outer(points, points) ** 2)
    return kernel + 1e-2 * np.eye(n)


def _require_hermitian(a: NDArray[Any]) -> None:
    """`cholesky` reads one triangle, so on its own it would factor a different matrix."""
    if not np.isfinite(a).all():
        index = np.argwhere(~np.isfinite(a))[0].tolist()
        raise ValueError(f"the entry at index {index} is {a[*index]}; NaN and Inf are not allowed")
    scale = np.sqrt(np.abs(np.diagonal(a, axis1=-2, axis2=-1)))
    # Room for a product such as B @ B.T, whose two triangles are rounded differently.
    allowed = 100 * np.finfo(a.dtype).eps * scale[..., :, None] * scale[..., None, :]
    if (differs := np.abs(a - adjoint(a)) > allowed).any():
        *batch, i, j = np.argwhere(differs)[0].tolist()
        here, mirror = [*batch, i, j], [*batch, j, i]
        raise ValueError(
            f"the matrix is not {'Hermitian' if a.dtype.kind == 'c' else 'symmetric'}: "
            f"index {here} holds {a[*here]} and {mirror} holds {a[*mirror]}"
        )


def _residual(a: NDArray[Any], factor: NDArray[Any]) -> float:
    """The largest ||A - L L^H|| / ||A|| in the batch, computed in double precision."""
    wide = np.result_type(a, np.float64)
    scale = np.abs(a).max(axis=(-2, -1), keepdims=True).astype(np.float64)  # Norms square entries.
    a, factor = a.astype(wide) / scale, factor.astype(wide) / np.sqrt(scale)
    error, size = (np.linalg.norm(m, axis=(-2, -1)) for m in (a - factor @ adjoint(factor), a))
    return float(np.max(error / size))


def _require_feasible(shape: Shape, stored: np.dtype[Any]) -> None:
    """What a file's header already decides."""
    dtype, size = common_dtype(a=stored), math.prod(shape)
    require_core(Core("the array", ("n", "n"), ""), shape)
    if size == 0:
        raise ValueError(f"the array is empty: its shape is {shape}")
    operation = OPERATIONS["cholesky"]  # The emulator refuses to prepare it if it would take hours.
    operation.prepare(host_device(), (fresh(shape, dtype),), operation.default_options)
    # Linux grants more memory than it has, and then kills the process that uses it. `_residual`
    # holds the matrix, its factor, and at least four more in double precision.
    needed = size * (2 * dtype.itemsize + 4 * np.result_type(dtype, np.float64).itemsize)
    if needed > (memory := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
        raise MemoryError(
            f"factoring and checking an array of shape {shape} takes at least "
            f"{needed / 1e9:,.1f} GB of host memory, and this machine has {memory / 1e9:,.1f} GB"
        )


def report(a: NDArray[Any]) -> dict[str, str]:
    a = a.astype(common_dtype(a=a.dtype), copy=False)
    _require_hermitian(a)

    device = host_device()
    emulated = isinstance(device, Emulator)
    if not emulated:
        cholesky(a)  # Compiles and loads the kernels.
    start = time.perf_counter()
    factor = cholesky(a)
    seconds = time.perf_counter() - start

    diagonal = np.diagonal(factor, axis1=-2, axis2=-1).real.astype(np.float64)
    logdet = 2 * np.log(diagonal).sum(axis=-1)
    return {
        "device": device.name,
        "shape": f"{' x '.join(map(str, a.shape))}, {a.dtype}",
        "residual": f"{_residual(a, factor):.2e}",
        "log-determinant": np.array2string(logdet, formatter={"all": "{:.8f}".format}, threshold=6),
        "time": f"{seconds:.2f} s of emulation and any compiling, which says nothing about a GPU"
        if emulated
        else f"{1e3 * seconds:.3f} ms, with the copies to and from the GPU",
    }


def _say(message: str) -> None:
    """On one line, whatever a file or its name holds."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    print(f"cholsolve: {shown}", file=sys.stderr)


def run(path: Path | None) -> int:
    verb = "read"

    def admit(shape: Shape, dtype: np.dtype[Any]) -> None:
        nonlocal verb
        verb = "factor"
        _require_feasible(shape, dtype)
        verb = "read"

    # Warnings wait, so that a failure is one line.
    with warnings.catch_warnings(record=True) as caught:
        try:
            a = gaussian_process_kernel() if path is None else read_matrix(path, admit)
            verb = "factor"
            lines = report(a)
        except (OSError, ValueError, TypeError, MemoryError, RuntimeError) as error:
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            _say(f"cannot {verb} {path or 'the example'}: {reason}")
            return 1
    for warning in caught:
        _say(str(warning.message))
    for name, value in lines.items():
        print(f"{name:<17}{value}")
    return 0
