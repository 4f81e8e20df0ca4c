"""`xp` is CuPy where there is a GPU. Elsewhere it is NumPy, and the examples shrink their input."""

import importlib.util

import numpy

xp, on_gpu = numpy, False
if importlib.util.find_spec("cupy"):
    import cupy

    if cupy.is_available():
        xp, on_gpu = cupy, True


def to_host(array: xp.ndarray) -> numpy.ndarray:
    return array.get() if on_gpu else array
