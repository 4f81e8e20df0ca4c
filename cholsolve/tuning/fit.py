"""Whether a stored row is safe with today's kernels.

Every candidate of a row can take all of the row's problems. A stored row may be older than those
candidates, so it may differ from them, but only in fields that do not bound the problem.
"""

from collections import defaultdict
from collections.abc import Hashable

from cholsolve.runtime.threads import once
from cholsolve.tuning.config import Config
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.table import Row


@once
def _known(sm: int) -> tuple[dict[Hashable, list[Config]], dict[tuple[str, str], set[object]]]:
    """The candidates of each row, and the values that each field of each kernel has among them."""
    by_row: dict[Hashable, list[Config]] = {row.key: row.candidates() for row in estimated_rows(sm)}
    values = defaultdict(set)
    for config in (config for configs in by_row.values() for config in configs):
        for name, value in vars(config).items():
            values[config.name, name].add(value)
    return by_row, values


def require_fit(row: Row, sm: int) -> None:
    by_row, values = _known(sm)
    config, limits = row.config, dict(row.limits)
    peers = [peer for peer in by_row.get(row.key, ()) if type(peer) is type(config)]
    if not peers:
        raise ValueError(f"{config.name} does not serve {row.dtype} with the limits {limits} here")
    for name, value in vars(config).items():
        own = {getattr(peer, name) for peer in peers}
        allowed = values[config.name, name] if name in config.loose else own
        if type(value) not in map(type, own) or not (value in allowed or config.fits(name, value)):
            raise ValueError(f"{config.name} cannot have {name}={value!r} with limits {limits}")
