"""The kernels that factor and solve in one launch, and never write the factors."""

import numpy as np

from cholsolve.launches.arguments import integers
from cholsolve.runtime import Grid, Stream, View, ceil_div
from cholsolve.tuning.config import Config
from cholsolve.tuning.lu import GesvThread


def posv(stream: Stream, config: Config, x: View, a: View, b: View, info: View | None) -> None:
    stream.launch(config.instantiate(x.dtype), Grid(x.count), a, b, x, info)


def gesv(
    stream: Stream,
    config: Config,
    x: View,
    a: View,
    b: View | None,
    info: View | None,
    pivots: View | None = None,
    trans: str = "N",
    origin: int = 0,
) -> None:
    """`b` may be None for the identity. With `pivots`, `a` holds the factors already."""
    arguments = a.op(trans), b, x, info, pivots, *integers(origin, trans != "N")
    if isinstance(config, GesvThread):
        sharing = (ceil_div(x.cols, config.rhs) - 1).bit_length()
        grid = Grid(x.count << sharing)
        stream.launch(config.instantiate(x.dtype), grid, *arguments, np.int32(sharing))
    else:
        stream.launch(config.instantiate(x.dtype), Grid(x.count), *arguments)
