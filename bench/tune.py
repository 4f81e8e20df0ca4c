"""Time each row's candidates on this card, and write the winners to the table: `make tune`."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np

from bench.candidates import candidates, problem_for
from bench.sweep import problem_with
from cholsolve.measure.cases import prepare
from cholsolve.measure.config_gate import gate
from cholsolve.measure.gpu import find_machine
from cholsolve.measure.machine import Machine
from cholsolve.measure.timing import time_route
from cholsolve.tuning import measured
from cholsolve.tuning.active import default_table, preferring
from cholsolve.tuning.config import Config
from cholsolve.tuning.estimated import estimated_rows
from cholsolve.tuning.table import DTYPES, Row

_OPERATIONS = (
    *("potrf", "gemm", "posv", "trsm", "getrf", "gesv", "lu", "qr", "reflect"),
    *("syev", "sytrd", "merge", "geev"),
)
# A candidate must win by more than the noise of a short measurement.
_MARGIN = 0.97


def unusable(row: Row, config: Config, sm: int) -> str | None:
    """Why `config` may not enter the table, judging by its compiled kernels."""
    problems = (problem_with(k, sm) for k in config.instantiations(np.dtype(row.dtype)))
    return next(filter(None, problems), None)


def _in_place_of(row: Row, config: Config, sm: int) -> list[Row]:
    """The table with one row changed, since a problem may use several rows of one operation."""
    return [replace(r, config=config) if r.key == row.key else r for r in default_table(sm).rows]


def tune_row(machine: Machine, row: Row, reasons: dict[Config, str | None]) -> Row | None:
    """The fastest of the candidates that pass, or None if none does."""
    problem = problem_for(row)
    if not machine.real:
        problem = problem._replace(batch=1, n=min(problem.n, 4), columns=min(problem.columns, 2))
    case, sm = prepare(machine, problem), machine.device.sm
    allowed = case.gate * float(np.finfo(row.dtype).eps)
    if problem.op not in ("cholesky", "gemm", "solve", "trsm"):
        allowed *= max(1, problem.n / 32) ** 0.5  # As LAPACK's own residual grows.
    print(f"{problem}, for the row {dict(row.limits)}")
    best: tuple[float, Config] | None = None
    for config, reason in reasons.items():
        if reason is None and not gate(machine.device, row, config) <= 1:
            reason = "misses the accuracy gate"
        if reason is None:
            with preferring(sm, _in_place_of(row, config, sm)):
                timing = time_route(machine, case, case.routes[0])
            if not timing.residual <= allowed:
                reason = f"residual {timing.residual:.1e} at full size"
            elif best is None or timing.device_us < _MARGIN * best[0]:
                best = timing.device_us, config
        outcome = f"dropped: {reason}" if reason else "right"
        if machine.real and not reason:
            outcome = f"{timing.device_us:.1f} us"
        print(f"  {config}: {outcome}", flush=True)
    return best and Row(row.dtype, best[1], row.limits, measured=True)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.tune", description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="start no row after this long")
    parser.add_argument("--op", nargs="+", choices=_OPERATIONS, default=_OPERATIONS)
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument(
        "--results", type=Path, default=Path("results"), help="gets a copy of the rows"
    )
    parser.add_argument("--rehearse", action="store_true", help="try the steps without a GPU")
    options = parser.parse_args(arguments)

    deadline = monotonic() + options.seconds
    machine = find_machine(options.rehearse)
    sm = machine.device.sm
    rows = [
        r
        for op in options.op
        for r in estimated_rows(sm)
        if r.operation == op and r.dtype in options.dtype
    ]
    table = measured.path_for(sm)
    targets = (
        [table, options.results / table.name]
        if machine.real
        else [options.results / "rehearsal-rows.json"]
    )
    winners = {row.key: row for row in measured.read_rows(table)}
    tuned = 0
    for row in rows:
        if monotonic() > deadline:
            break
        configs = candidates(row)
        with ThreadPoolExecutor() as pool:
            reasons = list(pool.map(partial(unusable, row, sm=sm), configs))
        if winner := tune_row(machine, row, dict(zip(configs, reasons, strict=True))):
            winners[row.key] = replace(winner, measured=machine.real)
            tuned += 1
            for target in targets:
                measured.write_rows(target, machine.device.name, winners.values())
        machine.release_memory()
    print(
        f"Tuned {tuned} of {len(rows)} rows"
        + (f"; wrote {', '.join(map(str, targets))}" if tuned else "")
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
