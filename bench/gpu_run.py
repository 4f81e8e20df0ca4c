"""Everything worth learning from a GPU, unattended: `make gpu`. A large machine takes 8 minutes."""

import contextlib
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bench import capacity
from bench.rehearsal import find_machine, parser_for, within_reach
from cholsolve.measure.benchmark import run as benchmark
from cholsolve.measure.benchmark.result_file import ROOT, ResultFile
from cholsolve.measure.families import BENCHMARKS, HEADLINE
from cholsolve.tuning.table import DTYPES

# In a command, this stands for the stage's seconds, less a few for starting and stopping.
SECONDS_LEFT = "<seconds left>"
# With fewer processes at once than this, the stages that use many get as many times longer.
_FULL_WIDTH = 16
_LARGE = "past_2_to_the_31"  # In the name of a test that needs 9 GiB or more on the card.
_FINISH_SECONDS = 2 * 3600


class Stage(NamedTuple):
    name: str
    seconds: float
    commands: dict[str, list[str]]  # Run side by side, each in a process of its own.
    log: str = ""  # The stage whose log it shares.
    width: int = 1  # The most commands at once.
    alone: Mapping[str, list[str]] = {}  # Run before those, one at a time.
    resumed: bool = False  # By a later stage, so that running out of time is no failure.


class Outcome(NamedTuple):
    name: str
    verdict: str
    output: str


def stages(
    sm: int, results: Path, rehearse: bool, width: int = _FULL_WIDTH, finish: bool = False
) -> list[Stage]:
    """For a machine that can run `width` processes at once."""
    python = [sys.executable, "-u", "-m"]
    pytest = [*python, "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    pytest += ["-p", "bench.early_failures"]
    files = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/**/test_*.py"))
    (primitives,) = (file for file in files if Path(file).name == "test_primitives.py")
    # A rehearsal only collects a file of each folder: `make test` runs the tests in the emulator.
    files = [*{Path(file).parent: file for file in files}.values()] if rehearse else files
    chosen = ["-m", "not emulator and not slow", *["--collect-only"] * rehearse]
    rehearsal = ["--rehearse"] * rehearse
    warm_ups = {
        f"CuPy {dtype}": [*python, "bench.warm_up", dtype, "35", *rehearsal] for dtype in DTYPES
    }
    bench = [*python, "bench.benchmark", f"--results={results}", "--resume", *rehearsal]
    bench += ["--seconds", SECONDS_LEFT, "--op"]
    others = [op for op in sorted(BENCHMARKS) if op != HEADLINE]
    watched = {
        f"{tool} {dtype}": [
            *([] if rehearse else ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]),
            *(*python, "bench.small_cases", dtype),
        ]
        for tool in ("memcheck", "racecheck")[: 1 if rehearse else None]
        for dtype in DTYPES[: 1 if rehearse else None]
    }
    tests = {file: [*pytest, *chosen, "-k", f"not {_LARGE}", file] for file in files}
    large = {
        f"{file}, large": [*pytest, *chosen, "-k", _LARGE, file]
        for file in files
        if re.search(rf"def test_\w*{_LARGE}", (ROOT / file).read_text())
    }
    compilers = {"compile": [*python, "bench.sweep", str(sm)], **warm_ups}
    slower = max(1, _FULL_WIDTH / width)
    todo = [
        Stage(
            "primitives", 25, {"primitives": [*pytest, "-k", "not emulators", primitives]}, "tests"
        ),
        Stage("compile", 65 * slower, compilers, width=width),
        # A stage that times has one command, so that nothing else is on the GPU.
        Stage("headline", 150, {HEADLINE: [*bench, HEADLINE]}, "bench", resumed=finish),
        # One device fault poisons a CUDA context, so no two files share a process.
        Stage("tests", 100 * slower, tests, width=width, alone=large),
        Stage("bench", 90, {"other operations": [*bench, *others]}, resumed=finish),
        Stage("sanitizer", 30 * max(1, len(watched) / width), watched, width=width),
    ]
    rest = Stage(
        "finish", _FINISH_SECONDS, {"missing rows": [*bench, *sorted(BENCHMARKS)]}, "bench"
    )
    return todo + [rest] * finish


def run_command(
    name: str, command: list[str], deadline: float, variables: dict[str, str]
) -> Outcome:
    if time.monotonic() >= deadline:
        return Outcome(name, "not started", "")
    seconds = f"{deadline - time.monotonic() - 5:.0f}"
    command = [seconds if part == SECONDS_LEFT else part for part in command]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=os.environ | {"PYTHONFAULTHANDLER": "1"} | variables,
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
            stopped = status == benchmark.OUT_OF_TIME and "bench.benchmark" in command
            verdict = "ok" if passed else "out of time" if stopped else f"exit status {status}"
        except subprocess.TimeoutExpired:
            verdict = "out of time"
            os.killpg(process.pid, signal.SIGABRT)  # Every Python prints where its threads are.
            time.sleep(1)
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
    logs = [results / f"{stage.log or stage.name}.log" for stage in todo]
    for path in logs:
        path.write_text("")
    for stage, path in zip(todo, logs, strict=True):
        print(f"{stage.name} ...", flush=True)
        start, deadline = time.monotonic(), deadline + stage.seconds
        outcomes = [run_command(*job, deadline, variables) for job in stage.alone.items()]
        with ThreadPoolExecutor(stage.width) as pool:
            jobs = [
                pool.submit(run_command, *job, deadline, variables)
                for job in stage.commands.items()
            ]
        outcomes += [job.result() for job in jobs]
        with path.open("a") as log:
            log.writelines(f"===== {o.name}: {o.verdict}\n{o.output}\n" for o in outcomes)
        excused = {"ok", *["out of time"] * stage.resumed, "not started"}
        failures = [f"{o.name} ({o.verdict})" for o in outcomes if o.verdict not in excused]
        if waiting := sum(o.verdict == "not started" for o in outcomes):
            failures.append(f"{waiting} not started in time")
        verdict = f"FAILED: {', '.join(failures)}" if failures else f"{len(outcomes)} ok"
        lines.append(f"{stage.name:<11}{time.monotonic() - start:4.0f} s  {verdict}")
        passed &= not failures
    return lines, passed


def main(arguments: list[str] | None = None) -> int:
    parser = parser_for("gpu_run", __doc__)
    parser.add_argument("--finish", action="store_true", help="then measure every missing row")
    options = parser.parse_args(arguments)

    machine, results = find_machine(options.rehearse), options.results.absolute()
    results.mkdir(parents=True, exist_ok=True)
    notes = ResultFile(results, machine).notes
    width = capacity.processes(machine.free_memory())
    todo = stages(machine.device.sm, results, options.rehearse, width, options.finish)
    print(f"{width} at once, for at most {sum(s.seconds for s in todo) / 60:.0f} minutes")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Stopping a stage must dump no cores.
    # Tests start programs of their own, and the package may not be installed.
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = {"CHOLSOLVE_DEVICE": "cuda", "OMP_NUM_THREADS": "2", "PYTHONPATH": search_path}
    if options.rehearse:
        variables |= {"CHOLSOLVE_DEVICE": "emulator", "CHOLSOLVE_EMULATOR_CHECK": "1"}
        todo = [stage._replace(seconds=10 * stage.seconds) for stage in todo]
    lines, passed = run_stages(todo, results, variables)
    title = machine.device.name
    if passed:  # With a line for each operation too, the summary would not fit a screen.
        title, lines = f"{title}: {'; '.join(' '.join(line.split()[:3]) for line in lines)}", []

    # The benchmark may have been stopped before it drew its chart.
    wanted = within_reach(benchmark.problems(sorted(BENCHMARKS), DTYPES), machine)
    measured = ResultFile(results, machine)
    lines += [*notes, *measured.notes, *benchmark.summary(measured, wanted)]
    summary = "\n".join([title, *lines, f"{'Passed' if passed else 'FAILED'}; see {results}"])
    (results / "summary.txt").write_text(summary + "\n")
    print(summary)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
