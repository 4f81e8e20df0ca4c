"""The kernels that keep a single-precision rank from depending on units (kernels/svd/units.cuh)."""

import math
from typing import NamedTuple

import numpy as np

from cholsolve.launches.arguments import integers, typed
from cholsolve.launches.svd import Stored
from cholsolve.runtime import Argument, DType, Grid, Kernel, Stream, View

_FEWEST_COLUMNS = 128  # Of a warp that shares its matrix with others.


class Truncation(NamedTuple):
    """Of A D^-1 = U S V^H. No kernel conjugates, so `v` may as well be the conjugate of V."""

    s: View
    rtol: Argument
    v: View
    scales: View


def _lanes(columns: int) -> int:
    """For one each. A tiny matrix costs less than finding it, so one thread takes it whole."""
    return 1 if columns <= 4 else min(32, 1 << (columns - 1).bit_length())


def _over_columns(
    stream: Stream, kernel: Kernel, a: View, sums: int, dtype: DType, *arguments: Argument
) -> None:
    """For a kernel that reduces over the columns of A, to this many sums of this dtype."""
    parts, lanes = max(1, min(a.cols // _FEWEST_COLUMNS, math.isqrt(a.cols))), _lanes(a.cols)
    grid, posted = Grid(a.count, parts, lanes), None
    if parts > 1:
        posted = stream.plan.scratch_view("sizes", (a.count, sums * parts), dtype)
        stream.launch(kernel, grid, *arguments, posted, *integers(parts, lanes, False))
    stream.launch(kernel, grid, *arguments, posted, *integers(parts, lanes, True))


def equilibrate(
    stream: Stream,
    copy: View,
    scales: View,
    exponents: View,
    a: View,
    stored: Stored,
    given: View | None,
) -> None:
    arguments = a, copy, scales, given, exponents, *integers(stored)
    _over_columns(stream, typed("equilibrate", a.dtype), a, 1, np.dtype(np.float64), *arguments)


def weigh_vectors(stream: Stream, w: View, kept: Truncation) -> None:
    stream.launch(typed("weigh_vectors", kept.v.dtype), Grid(w.count, w.rows), *kept, w)


def dual_basis(stream: Stream, w: View, kept: Truncation) -> None:
    kernel, lanes = typed("dual_basis", kept.v.dtype), _lanes(w.cols)
    stream.launch(kernel, Grid(w.count, 1, lanes), *kept, w, *integers(lanes))


def choose_vectors(stream: Stream, kept: Truncation, m: View, weights: View | None) -> None:
    v, kernel = kept.v, typed("choose_vectors", kept.v.dtype)
    _over_columns(stream, kernel, v.T, v.cols, kept.s.dtype, *kept, m, weights)
