"""How LU and QR cut a large matrix into panels."""

from collections.abc import Callable

from cholsolve.runtime.view import DType, ceil_div
from cholsolve.tuning.config import Config, Tall
from cholsolve.tuning.table import Table

# Work inside a panel runs at the pace of shared memory, so the rest is left to products.
PANEL = 32


def panel_config(
    table: Table, operation: str, dtype: DType, rows: int, elements: Callable[[int, int], int]
) -> tuple[Config, int]:
    """The kernel for panels of this height, and their width: half if one block can then take it."""
    for width in PANEL, PANEL // 2:
        config = table.choose(operation, dtype, longest=rows, elements=elements(rows, width))
        if not isinstance(config, Tall):
            return config, width
    return config, PANEL


def halve(cols: int, width: int) -> int:
    """About half of `cols`, in whole panels."""
    return ceil_div(cols, 2 * width) * width
