"""Measures a list of rows within a time, into a result file."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial

from cholsolve.measure.benchmark import report
from cholsolve.measure.benchmark.headline import HEADLINE, SINGLE_PRECISION_ONLY
from cholsolve.measure.benchmark.result_file import ResultFile
from cholsolve.measure.benchmark.worker import NotLoadedError, Worker, preload
from cholsolve.measure.case import Problem
from cholsolve.measure.gpu import find_machine
from cholsolve.measure.machine import Machine
from cholsolve.measure.row import Ceilings, Row, measure_ceilings
from cholsolve.runtime.progress import progress

OUT_OF_TIME = 6  # An exit status that pytest and argparse do not give.
# The vendor's loops over matrices take seconds, whatever their flops.
_SLOW = "geqrf", "eigh", "eigh_generalized", "eig", "svd"
_ROWS_PER_START = 8  # Starting a process on a card is taken to cost as much as this many rows.


def problems(
    shapes: Mapping[str, Sequence[tuple[int, ...]]], dtypes: Sequence[str], rehearse: bool
) -> list[Problem]:
    """By operation, and the slowest of each last, so that little is lost when time runs out."""
    found = [
        Problem(op, dtype, *shape)
        for op in shapes
        for dtype in dtypes
        for shape in shapes[op]
        if shape != SINGLE_PRECISION_ONLY or dtype in ("float32", "complex64")
        if op != "solve_refined" or dtype in ("float64", "complex128")
    ]
    if rehearse:
        found = [
            p._replace(batch=min(p.batch, 2), n=min(p.n, 6), columns=min(p.columns, 3))
            for p in found
        ]

    def place(p: Problem) -> tuple[bool, bool, int, float]:
        work = p.flops(p.n**2 * (p.columns or p.n))
        return p.op != HEADLINE, p.op in _SLOW, list(shapes).index(p.op), work

    return sorted(dict.fromkeys(found), key=place)


def without_times(row: Row) -> Row:
    """The emulator's times are not speed."""
    return {k: None if isinstance(v, float) and "residual" not in k else v for k, v in row.items()}


def benchmark(
    todo: list[Problem],
    new_worker: Callable[[], Worker],
    keep: Callable[[Row], Row],
    seconds: float,
) -> list[Exception]:
    """Each operation in a process of its own, one after another. Returns why rows are missing.

    The headline may take all the time. The others share what is left by their numbers of rows.
    """
    end, reasons, number = time.monotonic() + seconds, list[Exception](), 0
    ops = list(dict.fromkeys(problem.op for problem in todo))
    with progress("timing", len(todo)) as bar:
        for done, op in enumerate(ops):
            own, now = [problem for problem in todo if problem.op == op], time.monotonic()
            left = len(todo) - number + _ROWS_PER_START * (len(ops) - done)
            share = 1 if op == HEADLINE else (len(own) + _ROWS_PER_START) / left
            deadline = now + share * (end - now)
            with closing(new_worker()) as worker:
                for problem in own:
                    number += 1
                    try:
                        if time.monotonic() >= deadline:
                            raise TimeoutError("out of time")
                        outcome = report.describe(
                            keep(worker.measure(problem, deadline, seconds / 4))
                        )
                    except (TimeoutError, MemoryError, ChildProcessError, NotLoadedError) as error:
                        outcome = f"MISSING, {error}"
                        reasons.append(error)
                    bar.print(f"[{number}/{len(todo)}] {problem}: {outcome}")
                    bar.advance()
    return reasons


def _ceilings(machine: Machine, results: ResultFile) -> Ceilings:
    if stored := results.header["ceilings"]:
        return Ceilings(**stored)
    ceilings = measure_ceilings(machine)
    machine.release_memory()
    if machine.real:
        results.header["ceilings"] = ceilings._asdict()
    return ceilings


def summary(results: ResultFile, wanted: list[Problem]) -> list[str]:
    """This draws the chart too."""
    lines = report.finish(results.path) if results.rows else []
    if missing := [problem.op for problem in wanted if problem not in results.rows]:
        counts = ", ".join(f"{op} {missing.count(op)}" for op in dict.fromkeys(missing))
        lines.append(f"{len(missing)} of {len(wanted)} rows are missing: {counts}")
    return lines


def worker_for(machine: Machine, ceilings: Ceilings) -> Worker:
    return Worker(partial(find_machine, not machine.real), ceilings)


def measure(
    machine: Machine, results: ResultFile, wanted: list[Problem], resume: bool, seconds: float
) -> int:
    """Prints each row and a summary, and returns an exit status."""
    end = time.monotonic() + seconds
    print(*(f"{note}\n" for note in results.notes), sep="", end="", flush=True)

    def keep(row: Row) -> Row:
        results.add(row := row if machine.real else without_times(row))
        return row

    reasons = []
    if todo := [p for p in wanted if not (resume and p in results.rows)]:
        preload(["cholsolve.measure.gpu", *["torch"] * machine.real])
        ceilings = _ceilings(machine, results)
        new_worker = partial(worker_for, machine, ceilings)
        reasons = benchmark(todo, new_worker, keep, end - time.monotonic())
    print(*summary(results, wanted), sep="\n")

    wrong = any("ours" in results.rows[p]["dropped"] for p in wanted if p in results.rows)
    if wrong or any(isinstance(reason, ChildProcessError | NotLoadedError) for reason in reasons):
        return 1
    return OUT_OF_TIME * any(isinstance(reason, TimeoutError) for reason in reasons)
