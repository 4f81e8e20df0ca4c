"""Cholesky with diagonal pivoting. Its kernels have no configuration."""

from cholsolve.tuning.card import Card, Choices
from cholsolve.tuning.config import Crossover


class SharedFrom(Crossover):
    """The order from which blocks share a matrix. They agree on each pivot through global memory,
    which pays only if it saves several passes down a column."""

    operation, function, values = "pstrf_shared_from", "cholesky_pivoted", (256, 128, 512, 1024)
    shapes = tuple((1, n, n) for n in values)


def choices(card: Card) -> Choices:
    yield SharedFrom(256), {}
