"""Rows that were timed on a card, kept as JSON: the package's beside this file, and the user's in
their configuration folder."""

import json
import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import platformdirs

from cholsolve.runtime.cache import written_atomically
from cholsolve.tuning.estimated import CONFIGS
from cholsolve.tuning.fit import require_fit
from cholsolve.tuning.table import Row

# A file of version 1 gives every kernel the fields of a tile, and keeps these under those names.
_VERSION_1 = {"order": "rows", "elements": "rows", "rhs": "cols", "resident": "cols"}
_VERSION_1 |= {"warps": "warps_down", "reflectors": "width"}
_DAMAGE = ValueError, TypeError, KeyError, AttributeError, RecursionError


def path_for(sm: int) -> Path:
    return Path(__file__).with_name(f"sm_{sm}.json")


def user_folder() -> Path:
    """Raises RuntimeError for a user with no home folder."""
    return platformdirs.user_config_path("cholsolve")


def slug(card: str) -> str:
    return re.sub(r"\W+", "-", card).strip("-").lower()


def user_path_for(sm: int, card: str) -> Path:
    return user_folder() / f"sm_{sm}-{slug(card)}.json"


def tuned_cards(sm: int) -> list[str]:
    """Those of this architecture for which the user has rows."""
    try:
        paths = user_folder().glob(f"sm_{sm}-*.json")
        return sorted(path.stem.partition("-")[2] for path in paths)
    except (RuntimeError, OSError):  # There is no home folder, or it is another user's.
        return []


def user_rows(sm: int, card: str) -> list[Row]:
    return read_rows(user_path_for(sm, card), sm) if slug(card) in tuned_cards(sm) else []


def _from_stored(entry: dict[str, Any]) -> Row:
    """A row as any release has written it. A field that is newer than that keeps its default."""
    given = entry["config"]
    what = "crossover" if "crossover" in given else "kernel"
    if (kind := CONFIGS.get(given[what])) is None:
        raise ValueError(f"there is no {what} {given[what]!r} any more")
    given = {new: given[old] for new, old in _VERSION_1.items() if old in given} | given
    config = kind(**{f.name: given[f.name] for f in fields(kind) if f.name in given})
    return Row(entry["dtype"], config, entry["limits"], entry["measured"])


def _stored(row: Row) -> dict[str, Any]:
    name = {"kernel" if row.config.kernel else "crossover": row.config.name}
    config = name | vars(row.config)
    return {"dtype": row.dtype, "config": config, "limits": row.limits, "measured": row.measured}


def rows_and_faults(path: Path, sm: int | None = None) -> tuple[list[Row], list[str]]:
    """The sound rows, and what is wrong with the rest. With `sm`, they must also fit that card."""
    try:
        stored = [*json.loads(path.read_bytes())["rows"]] if os.path.exists(path) else []
    except OSError as error:
        return [], [f"it cannot be read: {error.strerror}"]
    except _DAMAGE:
        return [], ["it is damaged"]
    rows, faults = [], []
    for entry in stored:
        try:
            row = _from_stored(entry)
            if sm is not None:
                require_fit(row, sm)
            rows.append(row)
        except _DAMAGE as error:
            faults.append(str(error) if type(error) is ValueError else "a row is damaged")
    return rows, faults


def read_rows(path: Path, sm: int | None = None) -> list[Row]:
    """The same, with one warning for all the faults."""
    rows, faults = rows_and_faults(path, sm)
    if faults:
        more = f", and {len(faults) - 1} more rows are unusable" * (len(faults) > 1)
        warnings.warn(
            f"using default tuning in place of what is wrong in {path}: {faults[0]}{more}. "
            "Tune again, or delete the file",
            RuntimeWarning,
            stacklevel=2,
        )
    return rows


def write_rows(path: Path, device: str, rows: Iterable[Row]) -> None:
    with written_atomically(path) as draft:
        body = ",\n".join(json.dumps(_stored(row)) for row in rows)
        draft.write_text(f'{{"device": {json.dumps(device)}, "rows": [\n{body}\n]}}\n')
