"""Rows of the tuning table, and the choice among them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

DTYPES = ("float32", "float64", "complex64", "complex128")


class Config(NamedTuple):
    """A kernel and its shape. Mirrors Tiling in kernels/core/tiling.cuh."""

    kernel: str
    rows: int  # Of a tile; for a small kernel the largest order, or with one column its elements.
    cols: int
    warps_down: int
    warps_across: int = 1
    stages: int = 0
    blocks: int = 1  # That should fit a multiprocessor.
    engine: str = "fma"
    # The rest is for the scheduler, and not part of the kernel.
    width: int = 0  # The widest part of a matrix that one launch takes; 0 for all of it.
    group_tiles: int = 0  # Rows of tiles, over all matrices, that a panel launch works on at once.

    @property
    def warps(self) -> int:
        return self.warps_down * self.warps_across


@dataclass(frozen=True)
class Row:
    """Use `config` for the problems whose every measure is at most its limit."""

    dtype: str
    config: Config
    limits: Mapping[str, int] = field(default_factory=dict)
    measured: bool = False

    @property
    def operation(self) -> str:
        return self.config.kernel.partition("_")[0]

    @property
    def key(self) -> tuple[str, str, frozenset[tuple[str, int]]]:
        """The problems that the row is for."""
        return self.operation, self.dtype, frozenset(self.limits.items())


class Table:
    """Rows in order of preference. Plans are cached by a table's identity."""

    def __init__(self, rows: Iterable[Row], batch: int | None = None) -> None:
        self.rows = tuple(rows)
        self._batch = batch

    @property
    def batch(self) -> int:
        """The size given to `for_batch`."""
        assert self._batch is not None
        return self._batch

    def for_batch(self, batch: int) -> "Table":
        """A table that chooses for a batch of this size, whichever chunk of it is asked about."""
        return Table(self.rows, self._batch or batch)

    def find(self, operation: str, dtype: np.dtype[Any], **measures: int) -> Config | None:
        if self._batch is not None:
            measures["batch"] = self._batch
        if "entries" in measures:
            measures["outputs"] = measures["entries"] * measures["batch"]
        for row in self.rows:
            if (row.operation, row.dtype) == (operation, dtype.name) and all(
                measures[name] <= limit for name, limit in row.limits.items()
            ):
                return row.config
        return None

    def choose(self, operation: str, dtype: np.dtype[Any], **measures: int) -> Config:
        """For an operation that has a row for every problem."""
        config = self.find(operation, dtype, **measures)
        assert config is not None
        return config
