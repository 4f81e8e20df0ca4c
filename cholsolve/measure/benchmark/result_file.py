"""A card's result file. Its rows all come from the same sources and library versions."""

import hashlib
import json
import re
import subprocess
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from cholsolve.measure.families import Problem
from cholsolve.measure.machine import Machine
from cholsolve.measure.measurement import Measurement
from cholsolve.runtime import Device, compiler
from cholsolve.runtime.cache import written_atomically
from cholsolve.tuning.active import active_table
from cholsolve.tuning.measured import slug

ROOT = Path(__file__).parents[3]  # The checkout, or the folder into which the wheel was installed.
_SOURCES = "cholsolve/**/*.py", "cholsolve/tuning/*.json"


def _sources(device: Device) -> str:
    """A commit would not do: a copy of the tree has none, and all edits to one are "dirty"."""
    paths = [path for pattern in _SOURCES for path in ROOT.glob(pattern)]
    digest = hashlib.sha256(repr(active_table(device.sm, device.name).rows).encode())
    for path in sorted([*paths, *compiler.KERNELS.rglob("*.cu*")]):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _commit() -> str | None:
    if not (ROOT / ".git").exists():  # A wheel may be installed inside another project's checkout.
        return None
    git = subprocess.run(
        "git describe --always --dirty", shell=True, cwd=ROOT, capture_output=True, text=True
    )
    return git.stdout.strip() or None


def library_versions() -> dict[str, str]:
    relevant = r"cupy|torch$|numpy$|cuda-bindings|nvidia-(cublas|cusolver|cuda-nvrtc)"
    return {d.name: d.version for d in distributions() if re.match(relevant, d.name)}


def provenance(machine: Machine) -> dict[str, Any]:
    return {
        "device": machine.device.name,
        "commit": _commit(),
        "sources": _sources(machine.device),
        "versions": library_versions(),
    }


def _stored(path: Path, ours: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError, with the reason, if its rows cannot stand beside ours."""
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        for row in stored["rows"]:
            _problem_of(row)
    except (ValueError, KeyError, TypeError):
        raise ValueError("it is not a whole result file") from None
    if others := [key for key in ("device", "sources", "versions") if stored.get(key) != ours[key]]:
        raise ValueError(f"it differs in its {' and '.join(others)}")
    return stored


def _problem_of(row: Measurement) -> Problem:
    return Problem(*(row[field] for field in Problem._fields))


class ResultFile:
    """Goes on with the file in `folder`, or sets it aside and says so in `notes`."""

    def __init__(self, folder: Path, machine: Machine) -> None:
        self.path = folder / f"{slug(machine.name)}.json"
        self.header: dict[str, Any] = provenance(machine) | {"ceilings": None}
        self.notes: list[str] = []
        if self.path.exists():
            try:
                self.header |= _stored(self.path, self.header)
            except ValueError as reason:
                self._set_aside(reason)
        self.rows = {_problem_of(row): row for row in self.header.pop("rows", [])}

    def _set_aside(self, reason: ValueError) -> None:
        digest = hashlib.sha256(self.path.read_bytes()).hexdigest()[:8]
        older = self.path.replace(self.path.with_suffix(f".older-{digest}.json"))
        self.path.with_suffix(".png").unlink(missing_ok=True)
        self.notes.append(f"{self.path.name} is now {older.name}, because {reason}")

    def add(self, row: Measurement) -> Measurement:
        """Returns the row as it is stored."""
        self.rows[_problem_of(row)] = row
        with written_atomically(self.path) as draft:
            draft.write_text(
                json.dumps(self.header | {"rows": [*self.rows.values()]}, indent=1) + "\n"
            )
        return row
