"""What a header may promise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cholsolve.dispatch import Shape

# Is given the shape and dtype that a file promises, before any memory is taken for them. It raises
# unless the shape is that of square matrices, and not empty.
Admit = Callable[[Shape, np.dtype[Any]], None]

_MOST_REPEATS = 10**7


def require_possible(shape: Shape) -> None:
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**63:
        raise ValueError(f"it gives the shape {shape}, which no array can have")


def require_few_entries(entries: int, shape: Shape) -> None:
    """Repeated entries of a sparse matrix add up, so its shape alone does not bound the file."""
    # Stored by diagonals, a full matrix takes twice its elements.
    if entries > (most := 2 * math.prod(shape) + _MOST_REPEATS):
        raise ValueError(
            f"its header promises {entries:,} entries, and the limit for the shape {shape} is "
            f"{most:,}: add up the repeated ones before you save it"
        )
