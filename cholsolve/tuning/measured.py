"""Rows that `make tune` has timed on a card, kept as JSON beside this file."""

import json
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from cholsolve.runtime.cache import written_atomically
from cholsolve.tuning.config import Config
from cholsolve.tuning.estimated import CONFIGS
from cholsolve.tuning.table import Row

# A file of version 1 gives every kernel the fields of a tile, and keeps these under those names.
_VERSION_1 = {"order": "rows", "elements": "rows", "rhs": "cols", "resident": "cols"}
_VERSION_1 |= {"warps": "warps_down", "reflectors": "width"}


def path_for(sm: int) -> Path:
    return Path(__file__).with_name(f"sm_{sm}.json")


def _config(stored: dict[str, Any]) -> Config:
    kind = CONFIGS[stored["kernel"]]
    stored = {new: stored[old] for new, old in _VERSION_1.items() if old in stored} | stored
    # A field that is newer than the file keeps its default.
    return kind(**{f.name: stored[f.name] for f in fields(kind) if f.name in stored})


def read_rows(path: Path) -> list[Row]:
    rows = json.loads(path.read_text())["rows"] if path.exists() else []
    return [Row(**row | {"config": _config(row["config"])}) for row in rows]


def write_rows(path: Path, device: str, rows: Iterable[Row]) -> None:
    stored = (vars(r) | {"config": {"kernel": r.config.kernel, **vars(r.config)}} for r in rows)
    with written_atomically(path) as draft:
        body = ",\n".join(map(json.dumps, stored))
        draft.write_text(f'{{"device": {json.dumps(device)}, "rows": [\n{body}\n]}}\n')
