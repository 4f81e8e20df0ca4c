"""Race the vendor on every shape: `make bench`."""

import argparse
import json
import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import report
from bench.case import Problem, operations, prepare
from bench.machine import Machine, find_machine
from bench.timing import Timing, time_route
from cholsolve.runtime.cache import written_atomically
from cholsolve.tuning.table import DTYPES

# Another library's route need only be right, not within our gate.
_RIGHT_WITHIN_EPS = 1000


class Ceilings(NamedTuple):
    bytes_per_second: float
    flops_per_second: dict[str, float]  # Of cuBLAS's real GEMM, by precision.

    def least_seconds(self, dtype: str, flops: float, size: int) -> float:
        rate = self.flops_per_second[np.finfo(dtype).dtype.name]
        return max(flops / rate, size / self.bytes_per_second)


def measure_ceilings(machine: Machine) -> Ceilings:
    source = machine.xp.ones(2**26 if machine.real else 64, "float32")
    target = source.copy()
    seconds = min(machine.elapsed(lambda: machine.xp.copyto(target, source)) for _ in range(5))
    flops = {}
    for dtype in DTYPES[:2]:
        case = prepare(machine, Problem("gemm", dtype, 1, 4096 if machine.real else 8))
        route = next(route for route in case.routes if route.kind == "vendor")
        flops[dtype] = 1e6 * case.flops / time_route(machine, case, route).device_us
    return Ceilings(2 * source.nbytes / seconds, flops)


def problems(ops: list[str], dtypes: list[str], rehearse: bool) -> list[Problem]:
    found = [
        Problem(op, dtype, *shape)
        for op in ops
        for dtype in dtypes
        for shape in operations()[op].shapes(dtype)
    ]
    if rehearse:
        found = [
            p._replace(batch=min(p.batch, 2), n=min(p.n, 6), columns=min(p.columns, 3))
            for p in found
        ]
    # The slowest go last, so that a run that is cut short loses the fewest rows.
    return sorted(dict.fromkeys(found), key=_slowness)


def _slowness(problem: Problem) -> float:
    """The vendor's loops over matrices take seconds, whatever their flops."""
    loops = problem.op in ("geqrf", "eigh", "eig")
    return max(
        problem.flops(problem.n**2 * (problem.columns or problem.n)), 2e12 if loops else 1e12
    )


def race(machine: Machine, problem: Problem, ceilings: Ceilings) -> dict[str, Any]:
    """One row. A route that fails or is wrong gets no time, only a line in `dropped`."""
    case, eps = prepare(machine, problem), float(np.finfo(problem.dtype).eps)
    best: dict[str, tuple[str, Timing]] = {}
    dropped = {}
    for route in case.routes:
        try:
            timing = time_route(machine, case, route)
        except Exception as error:  # Whatever a library raises, the other routes still count.
            dropped[route.name] = f"{type(error).__name__}: {error}"
            continue
        if not timing.residual <= _RIGHT_WITHIN_EPS * eps:
            dropped[route.name] = f"residual {timing.residual:.1e}"
        elif route.kind not in best or timing.device_us < best[route.kind][1].device_us:
            best[route.kind] = route.name, timing

    reference = max(eps, best["vendor"][1].residual if "vendor" in best else 0)
    if "ours" in best and best["ours"][1].residual > operations()[problem.op].GATE * reference:
        dropped["ours"] = f"residual {best.pop('ours')[1].residual:.1e} misses the gate"

    row: dict[str, Any] = problem._asdict() | dict.fromkeys(
        ("ours_us", "vendor_us", "vendor_route", "residual")
    )
    for kind, (name, timing) in best.items():
        row |= {f"{kind}_{key}": getattr(timing, key) for key in ("spread", "python_us")}
        row[f"{kind}_us"] = timing.device_us
        if kind == "vendor":
            row |= {"vendor_route": name, "vendor_residual": timing.residual}
        elif kind == "ours":
            least = ceilings.least_seconds(problem.dtype, case.flops, case.bytes)
            row |= {"residual": timing.residual, "share_of_ceiling": 1e6 * least / timing.device_us}
    return row | {"handed_off": case.handed_off, "dropped": dropped}


def provenance(machine: Machine) -> dict[str, Any]:
    git = subprocess.run(
        "git describe --always --dirty", shell=True, capture_output=True, text=True
    )
    relevant = r"cupy|torch$|numpy$|cuda-bindings|nvidia-(cublas|cusolver|cuda-nvrtc)"
    return {
        "device": machine.device.name,
        "commit": git.stdout.strip() or None,
        "versions": {d.name: d.version for d in distributions() if re.match(relevant, d.name)},
    }


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.race", description=__doc__)
    parser.add_argument("--op", nargs="+", choices=list(operations()), default=list(operations()))
    parser.add_argument("--dtype", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--rehearse", action="store_true", help="try the steps without a GPU")
    options = parser.parse_args(arguments)

    machine = find_machine(options.rehearse)
    card = re.sub(r"\W+", "-", machine.device.name).strip("-").lower()
    path = options.results / f"{card if machine.real else 'rehearsal'}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    ceilings = measure_ceilings(machine)
    rows: list[dict[str, Any]] = []
    results = provenance(machine) | {"ceilings": ceilings._asdict(), "rows": rows}

    todo = problems(options.op, options.dtype, options.rehearse)
    for number, problem in enumerate(todo, 1):
        try:
            row = race(machine, problem, ceilings)
        except MemoryError as error:
            print(f"[{number}/{len(todo)}] {problem}: skipped, {error}", flush=True)
            continue
        finally:
            machine.release_memory()
        if not machine.real:  # The emulator's times are not speed, and never leave this function.
            row = {
                k: None if isinstance(v, float) and "residual" not in k else v
                for k, v in row.items()
            }
            results["ceilings"] = None
        rows.append(row)
        with written_atomically(path) as draft:
            draft.write_text(json.dumps(results, indent=1) + "\n")
        print(f"[{number}/{len(todo)}] {problem}: {report.describe(row)}", flush=True)
    print(*report.finish(path), sep="\n")
    return int(any("ours" in row["dropped"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
