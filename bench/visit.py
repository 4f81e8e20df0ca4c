"""Everything worth learning from a GPU, unattended and in under 8 minutes: `make gpu`."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bench import report
from bench.machine import find_machine
from cholsolve.tuning.table import DTYPES

ROOT = Path(__file__).parent.parent


class Stage(NamedTuple):
    name: str
    seconds: float
    commands: dict[str, list[str]]  # Run side by side, each in a process of its own.


class Outcome(NamedTuple):
    name: str
    verdict: str
    output: str


def stages(sm: int, results: Path, rehearse: bool) -> list[Stage]:
    python = [sys.executable, "-u", "-m"]
    pytest = [*python, "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    files = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/test_*.py"))
    files.remove(primitives := "tests/test_primitives.py")
    # A rehearsal only collects the tests: `make test` is what runs them in the emulator.
    chosen = ["-m", "not emulator and not slow", *["--collect-only"] * rehearse]
    race = [*python, "bench.race", f"--results={results}", *["--rehearse"] * rehearse]
    watched = {
        f"{tool} {dtype}": [
            *([] if rehearse else ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]),
            *(*python, "bench.small_cases", dtype),
        ]
        for tool in ("memcheck", "racecheck")
        for dtype in DTYPES
    }
    return [
        Stage("primitives", 30, {"primitives": [*pytest, primitives]}),
        Stage("compile", 70, {"compile": [*python, "bench.sweep", str(sm)]}),
        # One device fault poisons a CUDA context, so no two files share a process.
        Stage("tests", 130, {Path(file).stem: [*pytest, *chosen, file] for file in files}),
        Stage("bench", 180, {"bench": race}),
        Stage("sanitizer", 45, watched),
    ]


def run_command(
    name: str, command: list[str], deadline: float, variables: dict[str, str]
) -> Outcome:
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        except FileNotFoundError:
            return Outcome(name, f"{command[0]} is not on PATH", "")
        try:
            status = process.wait(max(0, deadline - time.monotonic()))
            # pytest gives 5 for a file whose tests are all for the emulator.
            passed = status == 0 or (status == 5 and "pytest" in command)
            verdict = "ok" if passed else f"exit status {status}"
        except subprocess.TimeoutExpired:
            verdict = "out of time"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        return Outcome(name, verdict, output.read())


def run_stages(
    todo: list[Stage], results: Path, variables: dict[str, str]
) -> tuple[list[str], bool]:
    """Run every stage whatever the others do. Time that one leaves over goes to the next."""
    lines, passed, deadline = [], True, time.monotonic()
    for stage in todo:
        print(f"{stage.name} ...", flush=True)
        start, deadline = time.monotonic(), deadline + stage.seconds
        with ThreadPoolExecutor(len(stage.commands)) as pool:
            jobs = [
                pool.submit(run_command, *job, deadline, variables)
                for job in stage.commands.items()
            ]
        outcomes = [job.result() for job in jobs]
        log = "".join(f"===== {o.name}: {o.verdict}\n{o.output}\n" for o in outcomes)
        (results / f"{stage.name}.log").write_text(log)
        failures = [f"{o.name} ({o.verdict})" for o in outcomes if o.verdict != "ok"]
        verdict = f"FAILED: {', '.join(failures)}" if failures else f"{len(outcomes)} ok"
        lines.append(f"{stage.name:<11}{time.monotonic() - start:4.0f} s  {verdict}")
        passed &= not failures
    return lines, passed


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.visit", description=__doc__)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--rehearse", action="store_true", help="try the steps without a GPU")
    options = parser.parse_args(arguments)

    device, results = find_machine(options.rehearse).device, options.results.absolute()
    results.mkdir(parents=True, exist_ok=True)
    started, todo = time.time(), stages(device.sm, results, options.rehearse)
    variables = {"CHOLSOLVE_DEVICE": "cuda", "OMP_NUM_THREADS": "2"}
    if options.rehearse:
        variables |= {"CHOLSOLVE_DEVICE": "emulator", "CHOLSOLVE_EMULATOR_CHECK": "1"}
        todo = [stage._replace(seconds=10 * stage.seconds) for stage in todo]
    lines, passed = run_stages(todo, results, variables)

    # The benchmark may have been stopped before it drew its chart.
    for path in results.glob("*.json"):
        if path.stat().st_mtime >= started:
            lines += report.finish(path)
    summary = "\n".join([device.name, *lines, f"{'Passed' if passed else 'FAILED'}; see {results}"])
    (results / "summary.txt").write_text(summary + "\n")
    print(summary)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
