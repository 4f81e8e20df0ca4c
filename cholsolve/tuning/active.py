"""The table in force for a card."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cholsolve.runtime.threads import once
from cholsolve.tuning import measured
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.table import Row, Table

_trial: ContextVar[Table | None] = ContextVar("trial", default=None)


@once
def default_table(sm: int) -> Table:
    """The estimates, each replaced by its measured row where there is one."""
    timed = {row.key: row for row in measured.read_rows(measured.path_for(sm))}
    return Table(timed.get(row.key, row) for row in estimated_rows(sm))


def active_table(sm: int) -> Table:
    return _trial.get() or default_table(sm)


@contextmanager
def preferring(sm: int, rows: Iterable[Row]) -> Iterator[None]:
    """Put `rows` ahead of the table's own in this thread, to test or time them."""
    token = _trial.set(Table((*rows, *active_table(sm).rows)))
    try:
        yield
    finally:
        _trial.reset(token)
