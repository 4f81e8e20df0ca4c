"""A stand-in for a GPU machine, so that every step of a measurement can be tried without one.

Our calls run in the emulator. The vendor's run on the host, from the same pointers and leading
dimensions, so a wrong argument gives a wrong result here too.
"""

import ctypes
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from cholsolve.emulator.device import Emulator
from cholsolve.emulator.memory import EmulatedArray
from cholsolve.runtime.device import Device

_DTYPES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}


class Rehearsal:
    real = False
    xp: Any = np
    torch: Any = None

    def __init__(self) -> None:
        self._emulator = Emulator()
        self.device: Device = self._emulator

    def ours(self, array: Any) -> EmulatedArray:
        return EmulatedArray(self.device, array, self._emulator.memory.register(array, True))

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def theirs(self, array: Any) -> Any:
        return array.values

    def vendor(self, library: str, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(_HostLibrary(_DTYPES[name[0]]), name[1:])
        return function

    def evict_cache(self) -> None:
        pass

    def elapsed(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def synchronize(self) -> None:
        pass

    def release_memory(self) -> None:
        pass

    def mark_profiled(self, active: bool) -> None:
        pass


def _column_major(dtype: str, address: int, rows: int, cols: int = 1, leading: int = 0) -> Any:
    size = np.dtype(dtype).itemsize
    memory = (ctypes.c_char * (size * (leading * (cols - 1) + rows))).from_address(address)
    return np.ndarray((rows, cols), dtype, memoryview(memory), strides=(size, size * leading))


def _pointers(address: int, count: int) -> list[int]:
    return [int(pointer) for pointer in _column_major("uint64", address, count)[:, 0]]


class _HostLibrary:
    """The vendor calls that the benchmark makes. Every argument is an integer."""

    def __init__(self, dtype: str) -> None:
        self._dtype = dtype
        self._at = functools.partial(_column_major, dtype)

    def potrf_bufferSize(self, *arguments: int) -> int:
        _uplo, n, _a, _lda = arguments
        return n

    def potrf(self, *arguments: int) -> None:
        upper, n, a, lda, _work, _size, _info = arguments
        matrix, lower = self._at(a, n, n, lda), np.tri(n, dtype=bool)
        factor = scipy.linalg.cholesky(matrix, lower=not upper)
        np.copyto(matrix, factor, where=lower.T if upper else lower)

    def potrfBatched(self, *arguments: int) -> None:
        upper, n, matrices, lda, info, batch = arguments
        for a in _pointers(matrices, batch):
            self.potrf(upper, n, a, lda, 0, 0, info)

    def potrsBatched(self, *arguments: int) -> None:
        upper, n, columns, matrices, lda, sides, ldb, _info, batch = arguments
        for a, b in zip(_pointers(matrices, batch), _pointers(sides, batch), strict=True):
            x = self._at(b, n, columns, ldb)
            x[...] = scipy.linalg.cho_solve((self._at(a, n, n, lda), not upper), x)

    def trsm(self, *arguments: int) -> None:
        right, upper, trans, unit, m, n, alpha, a, lda, b, ldb = arguments
        order = n if right else m
        operands = self._at(alpha, 1).item(), self._at(a, order, order, lda), self._at(b, m, n, ldb)
        trsm = scipy.linalg.get_blas_funcs("trsm", operands[1:])
        operands[2][...] = trsm(*operands, side=right, lower=not upper, trans_a=trans, diag=unit)

    def trsmBatched(self, *arguments: int) -> None:
        *head, matrices, lda, sides, ldb, batch = arguments
        for a, b in zip(_pointers(matrices, batch), _pointers(sides, batch), strict=True):
            self.trsm(*head, a, lda, b, ldb)

    def gemm(self, *arguments: int) -> None:
        trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc = arguments
        if trans_a or trans_b:
            raise NotImplementedError("the benchmark transposes nothing")
        result = self._at(c, m, n, ldc)
        old = self._at(beta, 1) * result if self._at(beta, 1).item() else 0
        result[...] = self._at(alpha, 1) * (self._at(a, m, k, lda) @ self._at(b, k, n, ldb)) + old

    gemm3m = gemm

    def gemmStridedBatched(self, *arguments: int) -> None:
        *head, a, lda, a_step, b, ldb, b_step, beta, c, ldc, c_step, batch = arguments
        size = np.dtype(self._dtype).itemsize
        for at in range(0, batch * size, size):
            self.gemm(*head, a + at * a_step, lda, b + at * b_step, ldb, beta, c + at * c_step, ldc)
