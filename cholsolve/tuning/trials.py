"""The problems on which a configuration is tested and timed."""

from collections.abc import Mapping
from typing import NamedTuple

Limits = Mapping[str, int]  # Those of the row that a configuration is in.
Shape = tuple[int, int, int]  # Batch, m and n of a call's last operand. Any before it are square.

EDGE = 12  # Past the last whole tile. It keeps a matrix aligned, which the fastest loops need.
PIPELINE = 192  # A K that takes the main loop of any product round twice, and through every stage.


class Trial(NamedTuple):
    """A test problem. `cols` are the right-hand sides of a solve, and the K of a product."""

    batch: int
    n: int
    cols: int
    transposed: tuple[bool, ...] = ()  # For each of the configuration's layouts.

    def __str__(self) -> str:
        layout = "".join("NT"[flag] for flag in self.transposed)
        return f"{self.batch}x{self.n}x{self.cols} {layout}".rstrip()


def square(batch: int, n: int) -> Trial:
    return Trial(batch, n, n)
