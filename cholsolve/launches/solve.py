"""The kernels that factor and solve in one launch."""

from cholsolve.launches.arguments import batch, instantiate, integers, matrices, pointer, small_grid
from cholsolve.runtime.plan import Lane
from cholsolve.runtime.view import View
from cholsolve.tuning.table import Config


def factor_and_solve(
    lane: Lane, config: Config, x: View, a: View, b: View | None, info: View | None
) -> None:
    """For the LU kernels, `b` may be None for the identity."""
    lane.launch(
        instantiate(config, x.dtype),
        small_grid(config, x.count),
        *matrices(a),
        *matrices(b),
        *matrices(x),
        pointer(info),
        batch(x),
        *integers(x.rows, x.cols),
    )
