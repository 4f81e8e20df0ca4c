"""Where SciPy's results lie: in LAPACK's column order, and with leave in an argument.

Programs call SciPy for that effect alone, and the layout of one result decides whether the next
call can overwrite it.
"""

import numpy as np

from cholsolve.dispatch import Array
from cholsolve.dispatch.arrays import library_of, transpose


def by_columns(x: Array) -> Array:
    """The same matrices, each in Fortran order."""
    return transpose(library_of(x).ascontiguousarray(transpose(x)))


def is_by_columns(x: Array) -> bool:
    """Whether it is a contiguous vector, or each of its matrices is in Fortran order."""
    return bool(x.size and x[(*(0,) * (x.ndim - 2), ...)].flags.f_contiguous)


def can_receive(argument: Array) -> bool:
    """Whether LAPACK would work in it. SciPy overwrites even a read-only array."""
    return is_by_columns(argument) and (
        not isinstance(argument, np.ndarray) or argument.flags.writeable
    )


def put_in(argument: Array, result: Array) -> Array:
    """Returns the argument itself, unless it is a batch. One that was broadcast stays as it is."""
    if argument.size != result.size:
        return result
    argument[...] = result.reshape(argument.shape)
    return argument if argument.ndim == result.ndim <= 2 else result


def left_in(argument: Array, result: Array, overwrite: bool) -> Array:
    """The result, after it is put in `argument` if SciPy's would be.

    `argument` comes from `operands`, so one of another dtype is a copy already.
    """
    return put_in(argument, result) if overwrite and can_receive(argument) else result


def solution(b: Array, x: Array, overwrite: bool) -> Array:
    """X as LAPACK's solvers leave it."""
    return left_in(b, by_columns(x) if b.ndim > 1 else x, overwrite)
