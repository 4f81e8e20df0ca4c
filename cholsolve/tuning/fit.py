"""Whether a stored row is safe with today's kernels.

Every candidate of a row can take all of the row's problems. A stored row may be older than those
candidates, so it may differ from them, but only in fields that do not bound the problem.
"""

from collections import defaultdict
from collections.abc import Hashable

from cholsolve.runtime.threads import once
from cholsolve.tuning.candidates import candidates
from cholsolve.tuning.config import Config, Tiled
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.qr import Slab
from cholsolve.tuning.table import Row

# These may have any value that the kernel is given somewhere in the card's table.
_SHAPE_FIELDS = "warps", "warps_down", "warps_across", "stages", "group_tiles", "width"
_MOST_BLOCKS = 32  # On a multiprocessor.


@once
def _known(sm: int) -> tuple[dict[Hashable, list[Config]], dict[tuple[str, str], set[object]]]:
    """The candidates of each row, and the values that each field of each kernel has among them."""
    by_row: dict[Hashable, list[Config]] = {row.key: candidates(row) for row in estimated_rows(sm)}
    values = defaultdict(set)
    for config in (config for configs in by_row.values() for config in configs):
        for name, value in vars(config).items():
            values[config.kernel, name].add(value)
    return by_row, values


def require_fit(row: Row, sm: int) -> None:
    by_row, values = _known(sm)
    config, limits = row.config, dict(row.limits)
    peers = [peer for peer in by_row.get(row.key, ()) if type(peer) is type(config)]
    if not peers:
        if all(peer.kernel != config.kernel for configs in by_row.values() for peer in configs):
            raise ValueError(f"there is no kernel {config.kernel!r} for this card any more")
        raise ValueError(f"{config.kernel} does not serve {row.dtype} with the limits {limits}")
    free = (*_SHAPE_FIELDS, "rows", "cols") if isinstance(config, Tiled) else _SHAPE_FIELDS
    for name, value in vars(config).items():
        allowed = {getattr(peer, name) for peer in peers}
        if name == "warps" and config.kernel.endswith(("_thread", "_warp")):
            allowed |= {1, 2, 4, 8}  # Which work apart from each other.
        elif name in free and not isinstance(config, Slab):  # Whose warps divide its columns.
            allowed |= values[config.kernel, name]
        elif name == "blocks":
            allowed |= {*range(1, _MOST_BLOCKS + 1)}
        elif type(value) is bool:
            allowed |= {False}  # A feature that is newer than the file.
        if type(value) is not type(getattr(peers[0], name)) or value not in allowed:
            raise ValueError(f"{config.kernel} cannot have {name}={value!r} with limits {limits}")
