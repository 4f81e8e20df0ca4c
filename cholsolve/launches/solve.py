"""The kernels that factor and solve in one launch, and never write the factors."""

import numpy as np

from cholsolve.runtime import Grid, Stream, View
from cholsolve.tuning.config import Config


def posv(stream: Stream, config: Config, x: View, a: View, b: View, info: View | None) -> None:
    stream.launch(config.instantiate(x.dtype), Grid(x.count), a, b, x, info)


def gesv(
    stream: Stream, config: Config, x: View, a: View, b: View | None, info: View | None
) -> None:
    """`b` may be None for the identity."""
    stream.launch(config.instantiate(x.dtype), Grid(x.count), a, b, x, info, None, np.int32(0))
