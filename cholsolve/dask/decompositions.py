"""Determinants, QR and eigenproblems, chunk by chunk. Each matrix must fit one worker."""

from typing import Any

import numpy as np

import cholsolve
from cholsolve.api import rules
from cholsolve.api.call import Array
from cholsolve.api.eigen import EighResult, EigResult
from cholsolve.api.habits import reads_habits
from cholsolve.api.lu import SlogdetResult
from cholsolve.api.qr import QRResult, ReflectorsResult
from cholsolve.dask.batches import Output, map_batches
from cholsolve.dask.operands import as_dask


def slogdet(a: Array) -> SlogdetResult:
    """`cholsolve.slogdet`, lazily."""
    (a,), dtype = as_dask(a=a)
    rules.require_square("a", a.shape)
    outputs = [Output((), dtype), Output((), np.finfo(dtype).dtype)]
    return SlogdetResult(*map_batches(cholsolve.slogdet, [a], outputs))


def qr(a: Array, mode: str = "reduced") -> Any:
    """`cholsolve.qr`, lazily: (Q, R), or R for mode "r", or (h, tau) for "raw"."""
    rules.require_qr_mode(mode)
    (a,), dtype = as_dask(a=a)
    rules.require_matrices("a", a.shape)
    m, n = a.shape[-2:]
    k = m if mode == "complete" else min(m, n)
    shapes = {"r": [(k, n)], "raw": [(n, m), (k,)]}.get(mode, [(m, k), (k, n)])
    results = map_batches(cholsolve.qr, [a], [Output(shape, dtype) for shape in shapes], mode=mode)
    if mode == "r":
        return results[0]
    return ReflectorsResult(*results) if mode == "raw" else QRResult(*results)


@reads_habits
def eigh(a: Array, UPLO: str = "L", *, check: bool = True) -> EighResult:
    """`cholsolve.eigh`, lazily."""
    rules.reads_upper(UPLO)
    (a,), dtype = as_dask(a=a)
    n, report = rules.require_square("a", a.shape), rules.raise_if_not_converged
    outputs = [Output((n,), np.finfo(dtype).dtype), Output((n, n), dtype)]
    return EighResult(
        *map_batches(cholsolve.eigh, [a], outputs, report, UPLO=UPLO, check=bool(check))
    )


@reads_habits
def eig(a: Array, *, check: bool = True) -> EigResult:
    """`cholsolve.eig`, lazily. The results are always complex."""
    (a,), dtype = as_dask(a=a)
    n, report = rules.require_square("a", a.shape), rules.raise_if_not_converged
    outputs = [Output(shape, np.result_type(dtype, 1j)) for shape in ((n,), (n, n))]
    return EigResult(*map_batches(cholsolve.eig, [a], outputs, report, check=bool(check)))
