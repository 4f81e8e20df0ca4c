"""The vendor calls that the benchmark makes, on the host and from the same pointers and leading
dimensions, so that a wrong argument gives a wrong result here too. Every argument is an integer."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from bench.vendor_eigen import DATA_TYPES

_DTYPES = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
_BY_CODE = {code: np.dtype(char).name for char, code in DATA_TYPES.items()}


def host_function(name: str) -> Callable[..., Any]:
    """The first letter is the dtype, or x if the arguments give it."""
    owner = _AnyType() if name[0] in "xX" else _OneType(_DTYPES[name[0]])
    function: Callable[..., Any] = getattr(owner, name[1:])
    return function


def _column_major(dtype: str, address: int, rows: int, cols: int = 1, leading: int = 0) -> Any:
    size = np.dtype(dtype).itemsize
    memory = (ctypes.c_char * (size * (leading * (cols - 1) + rows))).from_address(address)
    return np.ndarray((rows, cols), dtype, memoryview(memory), strides=(size, size * leading))


def _pointers(address: int, count: int) -> list[int]:
    return [int(pointer) for pointer in _column_major("uint64", address, count)[:, 0]]


class _OneType:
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

    def getrf_bufferSize(self, *arguments: int) -> int:
        _m, n, _a, _lda = arguments
        return n

    geqrf_bufferSize = getrf_bufferSize

    def getrf(self, *arguments: int) -> None:
        m, n, a, lda, _work, pivots, _info = arguments
        matrix = self._at(a, m, n, lda)
        matrix[...], swaps = scipy.linalg.lu_factor(matrix)
        _column_major("int32", pivots, n)[:, 0] = swaps + 1

    def getrfBatched(self, *arguments: int) -> None:
        n, matrices, lda, pivots, info, batch = arguments
        for at, a in enumerate(_pointers(matrices, batch)):
            self.getrf(n, n, a, lda, 0, pivots + 4 * n * at, info)

    def getriBatched(self, *arguments: int) -> None:
        n, matrices, lda, pivots, inverses, ldc, info, batch = arguments
        for c in _pointers(inverses, batch):
            self._at(c, n, n, ldc)[...] = np.eye(n)
        self.getrsBatched(0, n, n, matrices, lda, pivots, inverses, ldc, info, batch)

    def getrsBatched(self, *arguments: int) -> None:
        trans, n, columns, matrices, lda, pivots, sides, ldb, _info, batch = arguments
        swaps = _column_major("int32", pivots, n, batch, n).T - 1
        for a, b, own in zip(
            _pointers(matrices, batch), _pointers(sides, batch), swaps, strict=True
        ):
            x: Any = self._at(b, n, columns, ldb)
            x[...] = scipy.linalg.lu_solve((self._at(a, n, n, lda), own), x, trans)  # type: ignore[call-overload]

    def geqrf(self, *arguments: int) -> None:
        m, n, a, lda, tau, _work, _size, _info = arguments
        matrix = self._at(a, m, n, lda)
        matrix[...], self._at(tau, min(m, n))[:, 0] = scipy.linalg.qr(matrix, mode="raw")[0]

    def geqrfBatched(self, *arguments: int) -> None:
        m, n, matrices, lda, scalars, info, batch = arguments
        for a, tau in zip(_pointers(matrices, batch), _pointers(scalars, batch), strict=True):
            self.geqrf(m, n, a, lda, tau, 0, 0, info)

    def syevjBatched_bufferSize(self, *arguments: int) -> int:
        _vectors, _upper, n, _a, _lda, _w, _options, _batch = arguments
        return n

    def syevjBatched(self, *arguments: int) -> None:
        _vectors, upper, n, a, lda, w, _work, _size, _info, _options, batch = arguments
        values = _column_major(np.finfo(self._dtype).dtype.name, w, n, batch, n)
        for at, matrix in enumerate(np.hsplit(self._at(a, n, n * batch, lda), batch)):
            values[:, at], matrix[...] = np.linalg.eigh(matrix, "U" if upper else "L")

    heevjBatched_bufferSize, heevjBatched = syevjBatched_bufferSize, syevjBatched


class _AnyType:
    def syevBatched_bufferSize(self, *arguments: int) -> None:
        *_, on_device, on_host, _batch = arguments
        for size in on_device, on_host:
            _column_major("uint64", size, 1)[...] = 8

    def syevBatched(self, *arguments: int) -> None:
        options, vectors, upper, n, kind, a, lda, _real, w, _compute, *_spaces, info, batch = (
            arguments
        )
        _OneType(_BY_CODE[kind]).syevjBatched(
            vectors, upper, n, a, lda, w, 0, 0, info, options, batch
        )

    def geev_bufferSize(self, *arguments: int) -> tuple[int, int]:
        return 8, 8

    def geev(self, *arguments: int) -> None:
        n, kind, a, lda, w_kind, w, _, _, _, v_kind, v, ldv = arguments[3:15]
        values, vectors = np.linalg.eig(_column_major(_BY_CODE[kind], a, n, n, lda))
        _column_major(_BY_CODE[w_kind], w, n)[:, 0] = values
        if _BY_CODE[v_kind].startswith("float"):
            vectors = np.where(values.imag < 0, -vectors.imag, vectors.real)
        _column_major(_BY_CODE[v_kind], v, n, n, ldv)[...] = vectors
