"""The matrix of cofactors, for NumPy or CuPy arrays of any rank.

With P A = L U, its transpose is det(P) adj(U) L^-1 P, and adj(U) needs no division.
"""

from typing import Any, NamedTuple

import numpy as np

from cholsolve.api.gemm import gemm
from cholsolve.api.lu import lu_factor, lu_solve
from cholsolve.dispatch import Array, Call, Signature
from cholsolve.dispatch.arrays import MATRIX_AXES, library_of, transpose
from cholsolve.dispatch.operation import operation


class _Scaled(NamedTuple):
    """Matrices as digits * 2**exponent: a product of some pivots may overflow where none of all
    of them does. The exponent of zeros is -inf."""

    digits: Array
    exponent: Array


@operation(Signature("a(n,n) -> cofactors(n,n)"))
def cofactors(a: Array) -> Any:
    return Call(a).steer(lambda job: _cofactors(*job.inputs))


@np.errstate(all="ignore")
def _cofactors(a: Array) -> Array:
    xp = library_of(a)
    if a.size == 0:
        return xp.zeros(a.shape, a.dtype)
    (lu, piv), n = lu_factor(a), a.shape[-1]
    adjugate, _ = _adjugate_and_det(xp, lu.reshape(-1, n, n))
    only_l = xp.tril(lu, -1) + xp.eye(n, dtype=lu.dtype)
    digits = lu_solve((only_l, piv), transpose(adjugate.digits.reshape(a.shape)), trans="T")
    odd = (piv != xp.arange(n)).sum(axis=-1) % 2 == 1
    scale = xp.exp2(adjugate.exponent).reshape(odd.shape)
    digits *= xp.where(odd, -scale, scale)[..., None, None]
    return digits


def _adjugate_and_det(xp: Any, u: Array) -> tuple[_Scaled, _Scaled]:
    """Of the upper triangles of a stack, by halves that go down a level as one stack:

    adj [U1  B]  =  [adj(U1) det(U2)   -adj(U1) B adj(U2)]
        [ 0 U2]     [              0      det(U1) adj(U2)]
    """
    count, n = u.shape[:2]
    if n == 1:
        return _scaled(xp, xp.ones_like(u)), _scaled(xp, u)
    half, rest = n - n // 2, n // 2
    halves = xp.zeros((2 * count, half, half), u.dtype)
    halves[count:, -1, -1] = 1  # Pads an odd order, and changes no determinant.
    halves[:count], halves[count:, :rest, :rest] = u[:, :half, :half], u[:, half:, half:]
    adj, det = _adjugate_and_det(xp, halves)
    adj1, det1 = (_Scaled(x.digits[:count], x.exponent[:count]) for x in (adj, det))
    adj2, det2 = (_Scaled(x.digits[count:, :rest, :rest], x.exponent[count:]) for x in (adj, det))

    b = _scaled(xp, u[:, :half, half:])
    corner = gemm(adj1.digits, gemm(b.digits, adj2.digits), alpha=-1)
    blocks = (
        _times(xp, adj1, det2),
        _scaled(xp, corner, adj1.exponent + b.exponent + adj2.exponent),
        _times(xp, adj2, det1),
    )
    exponent = xp.maximum(xp.maximum(blocks[0].exponent, blocks[1].exponent), blocks[2].exponent)
    finite = xp.where(xp.isinf(exponent), 0, exponent)
    digits = xp.zeros(u.shape, u.dtype)
    digits[:, :half, :half], digits[:, :half, half:], digits[:, half:, half:] = (
        block.digits * xp.exp2(block.exponent - finite) for block in blocks
    )
    return _Scaled(digits, exponent), _times(xp, det1, det2)


def _times(xp: Any, x: _Scaled, y: _Scaled) -> _Scaled:
    return _scaled(xp, x.digits * y.digits, x.exponent + y.exponent)


def _scaled(xp: Any, values: Array, exponent: Array = 0) -> _Scaled:
    largest = abs(values).max(axis=MATRIX_AXES, keepdims=True)
    shift = xp.floor(xp.log2(largest))
    return _Scaled(values / xp.where(largest > 0, xp.exp2(shift), 1), exponent + shift)
