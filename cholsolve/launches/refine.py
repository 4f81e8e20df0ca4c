"""The kernels of iterative refinement. `iterations` has a verdict for each matrix, and is dense."""

from dataclasses import replace

import numpy as np

from cholsolve.launches.arguments import entries, typed
from cholsolve.runtime import Grid, Scalar, Stream, View

PENDING = -2  # As in kernels/refine/precision.cuh. Any other negative verdict has given up.
LAST_STEP = 30  # As in LAPACK.


def narrow_rows(stream: Stream, single: View, norms: View, a: View) -> None:
    stream.launch(typed("narrow_rows", a.dtype), Grid(a.count * a.rows), a, single, norms)


def correct(stream: Stream, x: View, dx: View, iterations: View, first: bool) -> None:
    stream.launch(typed("correct", x.dtype), entries(x), x, dx, iterations, np.int32(first))


def judge(
    stream: Stream, iterations: View, single: View, r: View, x: View, norms: View, step: Scalar
) -> None:
    arguments = r, x, norms, single, iterations, step, np.int32(LAST_STEP)
    stream.launch(typed("judge", x.dtype), Grid(x.count), *arguments)


def move_matrices(stream: Stream, packed: View, spread: View, offsets: View, scatter: bool) -> None:
    arguments = replace(spread, axes=spread.axes[-2:]), packed, offsets, np.int32(scatter)
    stream.launch(typed("move_matrices", packed.dtype), entries(packed), *arguments)
