"""`eigh`, `eigvalsh`, `eig` and `eigvals`."""

import math
from typing import Any, NamedTuple

import numpy as np
import nvtx

from cholsolve.algorithms import eig as general
from cholsolve.algorithms import eigh as hermitian
from cholsolve.api.call import ELEMENT_WORK, Array, Call
from cholsolve.api.habits import reads_habits
from cholsolve.api.hand_off import hand_off
from cholsolve.api.rules import raise_if_not_converged, reads_upper, require_square
from cholsolve.runtime.executor import NVTX_DOMAIN
from cholsolve.runtime.plan import Plan
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Table


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@reads_habits
def eigh(a: Array, UPLO: str = "L", *, check: bool = True) -> EighResult:
    """A = V diag(w) V^H for Hermitian A: returns (eigenvalues, eigenvectors).

    `a` has shape (..., n, n), and only its lower triangle is read, or its upper one with "U". The
    eigenvalues are real and ascending. The columns of V are orthonormal, and each is unique only
    up to its sign or phase.

    A matrix fails if it holds NaN or Inf, or does not converge. With `check` that raises
    LinAlgError, and without it that matrix's results are NaN. Above order 512 the work is handed
    to CuPy, which always waits.
    """
    with nvtx.annotate("eigh", domain=NVTX_DOMAIN):
        return EighResult(*_decompose(a, reads_upper(UPLO), True, check))


@reads_habits
def eigvalsh(a: Array, UPLO: str = "L", *, check: bool = True) -> Array:
    """The eigenvalues of `eigh`, without the work for the vectors."""
    with nvtx.annotate("eigvalsh", domain=NVTX_DOMAIN):
        return _decompose(a, reads_upper(UPLO), False, check)[0]


@reads_habits
def eig(a: Array, *, check: bool = True) -> EigResult:
    """A V = V diag(w) for any square A: returns (eigenvalues, eigenvectors), both always complex.

    `a` has shape (..., n, n). The eigenvalues are in no particular order. Each column of V has norm
    1, and its largest entry is real. For real A, conjugate pairs are exact and adjacent, with the
    positive imaginary part first.

    Failures are as for `eigh`. Above order 128 the work is handed to CuPy, which always waits.
    """
    with nvtx.annotate("eig", domain=NVTX_DOMAIN):
        return EigResult(*_decompose(a, None, True, check))


@reads_habits
def eigvals(a: Array, *, check: bool = True) -> Array:
    """The eigenvalues of `eig`, without the work for the vectors."""
    with nvtx.annotate("eigvals", domain=NVTX_DOMAIN):
        return _decompose(a, None, False, check)[0]


def _decompose(
    a: Array, upper: bool | None, with_vectors: bool, check: bool
) -> tuple[Array, Array]:
    """`upper` is None for a general matrix."""
    call = Call(None, a=a)
    shape = call.inputs[0].shape
    n = require_square("a", shape)
    if upper is None:
        value_type = vector_type = np.result_type(call.dtype, np.complex64)
        largest, work = general.LARGEST_ORDER, 100 * n
    else:
        value_type, vector_type = np.finfo(call.dtype).dtype, call.dtype
        largest, work = hermitian.LARGEST_ORDER, 10 * n

    if n > largest and 0 not in shape:
        w, v, info = hand_off(call, upper, value_type, vector_type if with_vectors else None)
    else:
        w, v, info = call.run(
            _plan,
            (call.dtype, upper),
            shape=shape[:-1],
            dtype=value_type,
            work=math.prod(shape) * (work + 20 * ELEMENT_WORK),
            more=[(shape, vector_type) if with_vectors else None],
            info_shape=shape[:-2] if check and n else None,
            check=check,
        )
    raise_if_not_converged(info if check else None)
    return w, v


def _plan(
    plan: Plan,
    table: Table,
    a: View,
    w: View,
    v: View | None,
    info: View | None,
    dtype: np.dtype[Any],
    upper: bool | None,
) -> None:
    if 0 not in w.shape:
        solve = general.eig if upper is None else hermitian.eigh
        a = (a.H if upper else a).broadcast(w.shape[:-1])
        solve(plan, table, dtype, w.as_column(), v, a, info and info.as_scalars())
