"""Rows of the tuning table, and the choice among them."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from cholsolve.runtime.view import DType
from cholsolve.tuning.config import Config

DTYPES = ("float32", "float64", "complex64", "complex128")
HANDED_OFF_ABOVE = {"eigh": 512, "eig": 128, "svd": 128}
_C = TypeVar("_C", bound=Config)


@dataclass(frozen=True)
class Row:
    """Use `config` for the problems whose every measure is at most its limit."""

    dtype: str
    config: Config
    limits: Mapping[str, int] = field(default_factory=dict)
    measured: bool = False

    @property
    def operation(self) -> str:
        return self.config.operation

    @property
    def key(self) -> tuple[str, str, frozenset[tuple[str, int]]]:
        """The problems that the row is for."""
        return self.operation, self.dtype, frozenset(self.limits.items())


class Table:
    """Rows in order of preference. Plans are cached by a table's identity."""

    def __init__(
        self,
        rows: Iterable[Row],
        batch: int | None = None,
        watcher: Callable[[Row], None] = lambda _: None,
    ) -> None:
        self.rows = tuple(rows)
        self._batch, self._watcher = batch, watcher
        self._rivals: dict[tuple[str, DType], list[Row]] = {}
        for row in self.rows:
            self._rivals.setdefault((row.operation, np.dtype(row.dtype)), []).append(row)

    def watched(self, watcher: Callable[[Row], None]) -> "Table":
        """A table that reports each row that it finds."""
        return Table(self.rows, self._batch, watcher)

    def only(self, kind: type[Config]) -> "Table":
        """A table with just the rows of one kernel."""
        rows = (row for row in self.rows if isinstance(row.config, kind))
        return Table(rows, self._batch, self._watcher)

    def replacing(self, rows: Iterable[Row]) -> "Table":
        """A table with each of `rows` in place of the one for the same problems."""
        new = {row.key: row for row in rows}
        return Table(new.get(row.key, row) for row in self.rows)

    @property
    def batch(self) -> int:
        """The size given to `for_batch`."""
        assert self._batch is not None
        return self._batch

    def for_batch(self, batch: int) -> "Table":
        """A table that chooses for a batch of this size, whichever chunk of it is asked about."""
        table = copy(self)
        table._batch = self._batch or batch
        return table

    def find(self, operation: str, dtype: DType, **measures: int) -> Config | None:
        if self._batch is not None:
            measures["batch"] = self._batch
        if "entries" in measures:
            measures["outputs"] = measures["entries"] * measures["batch"]
        for row in self._rivals.get((operation, dtype), ()):
            if all(measures[name] <= limit for name, limit in row.limits.items()):
                self._watcher(row)
                return row.config
        return None

    def hands_off(self, family: str, dtype: DType, n: int) -> bool:
        """Whether "eigh", "eig" or "svd" goes to cuSOLVER, for a shorter side of n."""
        return n > HANDED_OFF_ABOVE[family]

    def choose(self, operation: str, dtype: DType, **measures: int) -> Config:
        """For an operation that has a row for every problem."""
        config = self.find(operation, dtype, **measures)
        assert config is not None
        return config

    def choose_as(self, kind: type[_C], dtype: DType, **measures: int) -> _C:
        """For a problem that only one kernel can take."""
        config = self.choose(kind.operation, dtype, **measures)
        assert isinstance(config, kind)
        return config
