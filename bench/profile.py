"""Run one shape, ours and the vendor's, under a profiler: `make profile` and `make ncu`."""

import shutil
import subprocess
import sys
from pathlib import Path

import nvtx

from bench.rehearsal import find_machine, parser_for
from cholsolve.measure.families import BENCHMARKS, Problem, case_for
from cholsolve.measure.machine import Machine
from cholsolve.tuning.table import DTYPES

_PRODUCTS = {"nsys": "Nsight Systems", "ncu": "Nsight Compute"}
_SECTIONS = ("SpeedOfLight", "Occupancy", "LaunchStats", "MemoryWorkloadAnalysis", "WarpStateStats")


def workload(machine: Machine, problem: Problem) -> None:
    """Each route once to warm up, and then once in a range of its name while the profiler is on."""
    for route in case_for(problem, machine.xp).routes(machine):
        if route.kind not in ("ours", "vendor"):
            continue
        warm_up, call = (route.bound()[0] for _ in range(2))
        name = "ours" if route.kind == "ours" else f"vendor {route.name}"
        with route.setting():
            warm_up()
            machine.synchronize()
            machine.mark_profiled(True)
            with nvtx.annotate(name, domain="bench"):
                call()
                machine.synchronize()
        machine.mark_profiled(False)


def commands(tool: str, report: Path, program: list[str]) -> list[list[str]]:
    """One to record `program`, and one to print the summary for each kernel."""
    if tool == "nsys":
        options = [
            "--trace=cuda,nvtx",
            "--sample=none",
            "--force-overwrite=true",
            f"--output={report}",
        ]
        summary = ["--report=nvtx_kern_sum", "--force-export=true", f"{report}.nsys-rep"]
        return [["nsys", "profile", *options, *program], ["nsys", "stats", *summary]]
    options = ["--profile-from-start=off", "--nvtx", "--clock-control=none", "--force-overwrite"]
    options += [f"--export={report}", *(f"--section={name}" for name in _SECTIONS)]
    summary = [f"--import={report}.ncu-rep", "--print-summary=per-kernel"]
    return [["ncu", *options, *program], ["ncu", *summary]]


def main(arguments: list[str]) -> int:
    parser = parser_for("profile", __doc__)
    parser.add_argument("tool", choices=(*_PRODUCTS, "workload"))
    parser.add_argument("--op", choices=sorted(BENCHMARKS), default="cholesky")
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--n", type=int, default=1024)
    parser.add_argument("--columns", type=int, default=16, help="of a right-hand side")
    options = parser.parse_args(arguments)

    problem = Problem(options.op, options.dtype, options.batch, options.n, options.columns)
    if options.tool == "workload":
        workload(find_machine(options.rehearse), problem)
        return 0
    if shutil.which(options.tool) is None:
        raise SystemExit(
            f"{options.tool} is not on PATH: install NVIDIA {_PRODUCTS[options.tool]}, "
            "which comes with the CUDA Toolkit."
        )
    options.results.mkdir(parents=True, exist_ok=True)
    report = options.results / "-".join(map(str, problem[:4]))
    program = [sys.executable, "-m", "bench.profile", "workload"]
    program += [f"--{name}={value}" for name, value in problem._asdict().items()]
    for command in commands(options.tool, report, program + ["--rehearse"] * options.rehearse):
        if status := subprocess.run(command).returncode:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
