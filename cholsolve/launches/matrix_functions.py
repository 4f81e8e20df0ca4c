"""The kernels that make V f(w) V^H from eigenpairs."""

import numpy as np

from cholsolve.launches.arguments import diagonals, entries, typed
from cholsolve.runtime import Scalar, Stream, View

FUNCTIONS = ("sqrt", "log", "exp", "power")  # As in kernels/eigh/function_values.cu.


def function_values(
    stream: Stream, f: View, w: View, info: View | None, function: str, p: Scalar
) -> None:
    grid, lanes = diagonals(w)
    code = np.int32(FUNCTIONS.index(function))
    stream.launch(typed("function_values", w.dtype), grid, w, f, info, lanes, code, p)


def scale_columns(stream: Stream, scaled: View, v: View, f: View) -> None:
    stream.launch(typed("scale_columns", v.dtype), entries(v), v, f, scaled)
