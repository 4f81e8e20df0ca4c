"""The kernels that factor and solve in one launch, by Cholesky or by LU."""

from cholsolve.runtime import Grid, Stream, View
from cholsolve.tuning.config import Config


def factor_and_solve(
    stream: Stream, config: Config, x: View, a: View, b: View | None, info: View | None
) -> None:
    """For the LU kernels, `b` may be None for the identity."""
    stream.launch(config.instantiate(x.dtype), Grid(x.count), a, b, x, info)
