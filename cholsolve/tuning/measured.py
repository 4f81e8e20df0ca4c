"""Rows that `make tune` has timed on a card, kept as JSON beside this file."""

import json
from collections.abc import Iterable
from pathlib import Path

from cholsolve.runtime.cache import written_atomically
from cholsolve.tuning.table import Config, Row


def path_for(sm: int) -> Path:
    return Path(__file__).with_name(f"sm_{sm}.json")


def read_rows(path: Path) -> list[Row]:
    rows = json.loads(path.read_text())["rows"] if path.exists() else []
    return [Row(**row | {"config": Config(**row["config"])}) for row in rows]


def write_rows(path: Path, device: str, rows: Iterable[Row]) -> None:
    lines = (json.dumps(vars(row) | {"config": row.config._asdict()}) for row in rows)
    with written_atomically(path) as draft:
        body = ",\n".join(lines)
        draft.write_text(f'{{"device": {json.dumps(device)}, "rows": [\n{body}\n]}}\n')
