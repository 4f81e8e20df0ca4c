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
    return Table(estimated_rows(sm)).replacing(measured.read_rows(measured.path_for(sm), sm))


@once
def card_table(sm: int, card: str) -> Table:
    """The same, with the user's rows for the card of this name ahead of the package's."""
    rows = measured.user_rows(sm, card)
    return default_table(sm).replacing(rows) if rows else default_table(sm)


def active_table(sm: int, card: str = "") -> Table:
    return _trial.get() or card_table(sm, card)


@contextmanager
def preferring(sm: int, rows: Iterable[Row]) -> Iterator[None]:
    """Put `rows` ahead of the package's in this thread, to test or time them."""
    token = _trial.set(Table((*rows, *active_table(sm).rows)))
    try:
        yield
    finally:
        _trial.reset(token)
