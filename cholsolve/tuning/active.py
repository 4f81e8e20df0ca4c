"""The table in force for a card."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from cholsolve.runtime.threads import once
from cholsolve.tuning import measured
from cholsolve.tuning.config import Crossover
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
def _in_force(table: Table) -> Iterator[None]:
    token = _trial.set(table)
    try:
        yield
    finally:
        _trial.reset(token)


def preferring(sm: int, rows: Iterable[Row]) -> AbstractContextManager[None]:
    """Put `rows` ahead of the package's in this thread, to test or time them."""
    return _in_force(Table((*rows, *active_table(sm).rows)))


def as_in_batch(sm: int, batch: int) -> AbstractContextManager[None]:
    """Plan in this thread as for that many matrices, to test or count a few of them."""
    return _in_force(active_table(sm).for_batch(batch))


def crossovers_of(follow: Callable[[], object], sm: int, card: str) -> list[Row]:
    """The crossovers that `follow` consults as it plans a call."""
    found: list[Row] = []
    with _in_force(active_table(sm, card).watched(found.append)):
        follow()
    return [*{row.key: row for row in found if isinstance(row.config, Crossover)}.values()]
