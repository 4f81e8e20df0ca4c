"""Measures a list of rows within a time, into a result file."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial

from cholsolve.measure.benchmark import report
from cholsolve.measure.benchmark.result_file import ResultFile
from cholsolve.measure.benchmark.worker import NotLoadedError, Worker, preload
from cholsolve.measure.families import BENCHMARKS, HEADLINE, Problem
from cholsolve.measure.machine import Machine
from cholsolve.measure.measurement import Ceilings, Measurement, measure_ceilings
from cholsolve.runtime.progress import progress

OUT_OF_TIME = 6  # An exit status that pytest and argparse do not give.
_ROWS_PER_START = 8  # Starting a process on a card is taken to cost as much as this many rows.


def problems(ops: Iterable[str], dtypes: Sequence[str]) -> list[Problem]:
    """By operation, and the slowest of each last, so that little is lost when time runs out."""
    found = []
    for op in sorted(dict.fromkeys(ops), key=lambda op: (op != HEADLINE, BENCHMARKS[op].slow)):
        timed = BENCHMARKS[op]
        own = (
            Problem(op, dtype, *shape)
            for dtype in dict.fromkeys(dtypes)
            for shape in timed.shapes
            if timed.case.accepted(dtype) == dtype
            if shape not in timed.single_only or dtype in ("float32", "complex64")
        )
        found += sorted(own, key=_work)
    return found


def _work(p: Problem) -> int:
    return p.batch * p.n**2 * (p.columns or p.n) * (4 if "complex" in p.dtype else 1)


def benchmark(
    todo: list[Problem],
    new_worker: Callable[[], Worker],
    keep: Callable[[Measurement], Measurement],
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
    return Worker(type(machine), ceilings)


def measure(
    machine: Machine, results: ResultFile, wanted: list[Problem], resume: bool, seconds: float
) -> int:
    """Prints each row and a summary, and returns an exit status."""
    end = time.monotonic() + seconds
    print(*(f"{note}\n" for note in results.notes), sep="", end="", flush=True)
    reasons = []
    if todo := [p for p in wanted if not (resume and p in results.rows)]:
        preload([type(machine).__module__, *["torch"] * bool(machine.torch)])
        ceilings = _ceilings(machine, results)
        new_worker = partial(worker_for, machine, ceilings)
        reasons = benchmark(todo, new_worker, results.add, end - time.monotonic())
    print(*summary(results, wanted), sep="\n")

    wrong = any("ours" in results.rows[p]["dropped"] for p in wanted if p in results.rows)
    if wrong or any(isinstance(reason, ChildProcessError | NotLoadedError) for reason in reasons):
        return 1
    return OUT_OF_TIME * any(isinstance(reason, TimeoutError) for reason in reasons)
