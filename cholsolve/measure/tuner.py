"""Times the candidates of rows of the tuning table, and keeps the winners."""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from time import monotonic

import numpy as np

from cholsolve.measure.calls import case_for
from cholsolve.measure.case import Case
from cholsolve.measure.compiling import problem_with
from cholsolve.measure.config_gate import gate
from cholsolve.measure.machine import Machine
from cholsolve.measure.request import Request
from cholsolve.measure.timing import Timing, time_route
from cholsolve.runtime.device import Device
from cholsolve.runtime.progress import progress
from cholsolve.runtime.threads import map_in_threads
from cholsolve.tuning import measured
from cholsolve.tuning.active import preferring
from cholsolve.tuning.config import Config, HandOff
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.table import Row, Table

_FIRST = "potrf", "gemm"  # These rows matter most, should time run out.
# A candidate must win by more than the noise of a short measurement.
_MARGIN = 0.97


def rows_in_order(sm: int) -> list[Row]:
    """Without the hand-offs, which change what a call may do and so have to be asked for."""
    rows = [row for row in estimated_rows(sm) if not isinstance(row.config, HandOff)]
    order = list(dict.fromkeys([*_FIRST, *(row.operation for row in rows)]))
    return sorted(rows, key=lambda row: order.index(row.operation))


def hand_offs(sm: int) -> list[Row]:
    return [row for row in estimated_rows(sm) if isinstance(row.config, HandOff)]


def requests_for(row: Row) -> list[Request]:
    """The calls on which its candidates are timed, unless the user gives one."""
    call = Request(row.config.function, (), row.dtype, row.config.options)
    count = len(call.signature.operands) - 1
    shapes = [(*[(batch, m, m)] * count, (batch, m, n)) for batch, m, n in row.timed_shapes()]
    return [call._replace(shapes=each) for each in shapes]


def _steps(device: Device, request: Request) -> Hashable:
    planner = request.plan(device)
    return planner.stopped_by, *(step for planned in planner.plans for step in planned.plan.steps)


def decides(device: Device, table: Table, row: Row, request: Request) -> bool:
    """Whether the values of a crossover differ in what this call launches."""
    plans = set()
    for config in row.candidates():
        with preferring(device.sm, [replace(row, config=config), *table.rows]):
            plans.add(_steps(device, request))
    return len(plans) > 1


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


def _times(
    machine: Machine, table: Table, row: Row, configs: Iterable[Config], request: Request
) -> Iterator[tuple[Config, float | str]]:
    """The time of each in microseconds, or why it has none."""
    # A row for vectors that share a matrix is timed on as many columns, so it has to go first.
    with preferring(machine.device.sm, table.rows):
        keys = {used.key for used in request.plan(machine.device).rows()}
    if row.config.kernel and row.key not in keys:
        table = Table((row, *table.rows))
    timed = request if machine.real else request.shrunk()
    case = case_for(machine, timed)
    allowed, timings = _allowed_residual(timed, case), dict[Hashable, Timing]()

    def trial(config: Config) -> float | str:
        if config.kernel and not gate(machine.device, row, config) <= 1:
            return "misses the accuracy gate"
        # The whole table, since a problem may use several rows of one operation.
        with preferring(machine.device.sm, table.replacing([replace(row, config=config)]).rows):
            # Noise must not choose between two that launch the same.
            if (steps := _steps(machine.device, request)) not in timings:
                timings[steps] = time_route(machine, case, case.routes[0])
        residual, time, *_ = timings[steps]
        return time if residual <= allowed else f"residual {residual:.1e} at full size"

    for config in configs:
        try:
            yield config, trial(config)
        except (RuntimeError, ValueError) as error:
            machine.synchronize()  # Raises again if the fault is sticky.
            yield config, f"{type(error).__name__}: {error}"


def tune_row(
    machine: Machine,
    table: Table,
    row: Row,
    reasons: dict[Config, str | None],
    request: Request | None = None,
    say: Callable[[str], None] = print,
) -> Row | None:
    """The fastest of the candidates that pass, or None if none does. Over several calls, it has
    the least product of times."""
    scores = dict.fromkeys(reasons, 1.0)
    if not request:  # Its own calls are at its limits, which may be past the user's hand-off.
        table = table.replacing(hand_offs(machine.device.sm))
    for call in [request] if request else requests_for(row):
        say(f"{call}, for the row {row.operation} {dict(row.limits)}")
        unfit = [(config, why) for config in scores if (why := reasons[config])]
        usable = [config for config in scores if not reasons[config]]
        for config, outcome in chain(unfit, _times(machine, table, row, usable, call)):
            if isinstance(outcome, str):
                say(f"  {config}: dropped: {outcome}")
                del scores[config]
            else:
                say(f"  {config}: {f'{outcome:.1f} us' if machine.real else 'right'}")
                scores[config] *= outcome
    if not scores:
        return None
    best = reduce(lambda kept, new: new if scores[new] < _MARGIN * scores[kept] else kept, scores)
    if machine.real:
        say(f"  kept {best}")
    return Row(row.dtype, best, row.limits, measured=True)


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
            # What is in force goes first, so that it stays unless another wins.
            in_force = next(own.config for own in table.rows if own.key == row.key)
            configs = list(dict.fromkeys([in_force, *row.candidates()]))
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
