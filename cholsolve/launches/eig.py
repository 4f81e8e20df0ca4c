"""The general eigensolver's kernels."""

import numpy as np

from cholsolve.runtime import Grid, Stream, View
from cholsolve.tuning.config import Config

QR_STEPS_PER_ROW = 40  # A matrix that has not converged within these fails.


def geev(
    stream: Stream, config: Config, w: View, v: View | None, a: View, work: View, info: View | None
) -> None:
    """`work` has those of H and Z that are not resident. All but `a` are dense."""
    budget = np.int32(QR_STEPS_PER_ROW * max(10, a.rows))
    stream.launch(config.instantiate(a.dtype), Grid(a.count), a, work, w, v, info, budget)
