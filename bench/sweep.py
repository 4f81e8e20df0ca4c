"""Compile every default instantiation for every architecture: `python -m bench.sweep [SM ...]`.

Each must fit its card and load in the emulator, and on sm_80 and sm_90 use no local memory.
"""

import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import repeat

import numpy as np

from cholsolve.emulator.decoder import decode
from cholsolve.emulator.library import EmulatorError, interpreter
from cholsolve.launches.arguments import INDEX, typed
from cholsolve.launches.cholesky import update_kernel
from cholsolve.runtime.architectures import shared_limit
from cholsolve.runtime.compiler import KERNELS, CompileError, Kernel, compile_kernel, nvrtc_version
from cholsolve.tuning.active import default_table
from cholsolve.tuning.estimated import CONFIGS
from cholsolve.tuning.table import DTYPES, Row

ARCHITECTURES = (75, 80, 86, 90, 100, 120)
SPILL_FREE = (80, 90)


def _untuned(name: str) -> list[Kernel]:
    """A kernel that has no row in the table is, as a rule, compiled once for each dtype."""
    dtypes = [np.dtype(dtype) for dtype in DTYPES]
    match name:
        case "clear" | "trace_rows":
            return [Kernel(name)]
        case "update":
            return [update_kernel(dtype) for dtype in dtypes]
        case "convert":
            dtypes.append(INDEX)
        case "bisect" | "tear":
            dtypes = [dtype for dtype in dtypes if dtype.kind == "f"]
    return [typed(name, dtype) for dtype in dtypes]


def kernels_of(rows: Iterable[Row]) -> list[Kernel]:
    tuned = (k for row in rows for k in row.config.instantiations(np.dtype(row.dtype)))
    others = sorted({path.stem for path in KERNELS.rglob("*.cu")} - CONFIGS.keys())
    return list(dict.fromkeys((*tuned, *(k for name in others for k in _untuned(name)))))


def problem_with(kernel: Kernel, sm: int) -> str | None:
    try:
        binary = compile_kernel(kernel, sm)
        decode(binary.ptx.read_text())
    except (CompileError, EmulatorError) as error:
        return f"{kernel}: {error}"
    if binary.shared_bytes > shared_limit(sm):
        return f"{kernel}: {binary.shared_bytes} bytes of shared memory"
    if binary.local_bytes and sm in SPILL_FREE:
        return f"{kernel}: {binary.local_bytes} bytes of local memory"
    return None


def _compile(kernel: Kernel, sm: int) -> None:
    with suppress(CompileError):  # Reported by `problem_with`.
        compile_kernel(kernel, sm)


def main(architectures: Iterable[int]) -> int:
    failures = 0
    with ProcessPoolExecutor() as pool:
        for sm in architectures:
            kernels = kernels_of(default_table(sm).rows)
            compiled = pool.map(_compile, kernels, repeat(sm))
            interpreter()  # Built once, not by each worker, and while they compile.
            list(compiled)
            problems = [p for p in pool.map(problem_with, kernels, repeat(sm)) if p]
            version = ".".join(map(str, nvrtc_version()))
            print(f"sm_{sm}, NVRTC {version}: {len(kernels)} kernels, {len(problems)} problems")
            print(*(f"  {problem}\n" for problem in problems), sep="", end="", flush=True)
            failures += len(problems)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main([int(sm) for sm in sys.argv[1:]] or ARCHITECTURES))
