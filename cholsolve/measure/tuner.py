"""Times the candidates of rows of the tuning table, and keeps the winners."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np

from cholsolve.measure.calls import case_for
from cholsolve.measure.case import Case
from cholsolve.measure.compiling import problem_with
from cholsolve.measure.config_gate import gate
from cholsolve.measure.machine import Machine
from cholsolve.measure.request import Request
from cholsolve.measure.row_calls import request_for
from cholsolve.measure.timing import time_route
from cholsolve.runtime.progress import progress
from cholsolve.runtime.threads import map_in_threads
from cholsolve.tuning import measured
from cholsolve.tuning.active import preferring
from cholsolve.tuning.candidates import candidates
from cholsolve.tuning.config import Config
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.table import Row, Table

_FIRST = "potrf", "gemm"  # These rows matter most, should time run out.
# A candidate must win by more than the noise of a short measurement.
_MARGIN = 0.97


def rows_in_order(sm: int) -> list[Row]:
    rows = list(estimated_rows(sm))
    order = list(dict.fromkeys([*_FIRST, *(row.operation for row in rows)]))
    return sorted(rows, key=lambda row: order.index(row.operation))


def unusable(row: Row, config: Config, sm: int) -> str | None:
    """Why `config` may not enter the table, judging by its compiled kernels."""
    problems = (problem_with(k, sm) for k in config.instantiations(np.dtype(row.dtype)))
    return next(filter(None, problems), None)


def _allowed_residual(request: Request, case: Case) -> float:
    """It grows with the order as LAPACK's own does, unless nothing is pivoted or reflected."""
    positive = request.options.get("assume_a") == "pos"
    steady = positive or request.function in ("cholesky", "gemm", "solve_triangular")
    growth = 1 if steady else max(1, max(request.outputs.sizes.values()) / 32) ** 0.5
    return float(case.gate * np.finfo(request.dtype).eps * growth)


def tune_row(
    machine: Machine,
    table: Table,
    row: Row,
    reasons: dict[Config, str | None],
    request: Request | None = None,
    say: Callable[[str], None] = print,
) -> Row | None:
    """The fastest of the candidates that pass, or None if none does."""
    request = request or request_for(row)
    # A row for vectors that share a matrix is timed on as many columns, so it has to go first.
    reached = any(row.key == used.key for used in request.plan(machine.device).rows())
    request = request if machine.real else request.shrunk()
    case = case_for(machine, request)
    allowed = _allowed_residual(request, case)
    say(f"{request}, for the row {row.operation} {dict(row.limits)}")

    def trial(config: Config) -> float | str:
        """Its time in microseconds, or why it has none."""
        if not gate(machine.device, row, config) <= 1:
            return "misses the accuracy gate"
        # The whole table, since a problem may use several rows of one operation.
        own = [replace(row, config=config)]
        rows = table.replacing(own).rows if reached else (*own, *table.rows)
        with preferring(machine.device.sm, rows):
            timing = time_route(machine, case, case.routes[0])
        right = timing.residual <= allowed
        return timing.device_us if right else f"residual {timing.residual:.1e} at full size"

    best: tuple[float, Config] | None = None
    for config, reason in reasons.items():
        try:
            outcome = reason or trial(config)
        except (RuntimeError, ValueError) as error:
            machine.synchronize()  # Raises again if the fault is sticky.
            outcome = f"{type(error).__name__}: {error}"
        if isinstance(outcome, str):
            say(f"  {config}: dropped: {outcome}")
            continue
        say(f"  {config}: {f'{outcome:.1f} us' if machine.real else 'right'}")
        if best is None or outcome < _MARGIN * best[0]:
            best = outcome, config
    if best and machine.real:
        say(f"  kept {best[1]}")
    return best and Row(row.dtype, best[1], row.limits, measured=True)


def _kept_rows(path: Path, sm: int, say: Callable[[str], None]) -> list[Row]:
    """The sound rows of a file that is about to be written again. If it has others, it is saved."""
    rows, faults = measured.rows_and_faults(path, sm)
    if faults:
        content = path.read_bytes()
        older = path.with_suffix(f".older-{hashlib.sha256(content).hexdigest()[:8]}")
        older.write_bytes(content)
        say(f"{path.name} is copied to {older.name}, because {faults[0]}")
    return rows


def tune(
    machine: Machine,
    table: Table,
    rows: Sequence[Row],
    files: Iterable[Path],
    request: Request | None = None,
    seconds: float = math.inf,
) -> int:
    """Each winner joins the rows of the first file at once, and the other files get copies.

    Rows are timed on `request`, or else each on a call of its own. None starts after `seconds`.
    Returns how many have a winner.
    """
    deadline, sm, files, tuned = monotonic() + seconds, machine.device.sm, list(files), 0
    for file in files:  # Find out now, and not after the first timings, if it cannot be written.
        file.parent.mkdir(parents=True, exist_ok=True)
    with progress("tuning", len(rows)) as bar:
        for row in rows:
            if monotonic() > deadline:
                break
            configs = candidates(row)
            problems = map_in_threads(partial(unusable, row, sm=sm), configs)
            reasons = dict(zip(configs, problems, strict=True))
            try:
                winner = tune_row(machine, table, row, reasons, request, bar.print)
            except MemoryError:
                winner = None
                bar.print(f"The row {row.operation} {dict(row.limits)} needs more memory: left out")
            if winner:
                table, tuned = table.replacing([winner]), tuned + 1
                kept = {r.key: r for r in _kept_rows(files[0], sm, bar.print)}
                kept[row.key] = replace(winner, measured=machine.real)
                for file in files:
                    measured.write_rows(file, machine.device.name, kept.values())
            machine.release_memory()
            bar.advance()
    wrote = f"; wrote {', '.join(map(str, files))}" if tuned else ""
    print(f"Tuned {tuned} of {len(rows)} rows{wrote}")
    return tuned
