"""Compile every default instantiation for every architecture: `python -m bench.sweep [SM ...]`.

Each must fit its card and load in the emulator, and on sm_80 and sm_90 use no local memory.
"""

import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

from cholsolve.emulator.library import interpreter
from cholsolve.launches.catalog import kernels_of
from cholsolve.measure.compiling import SPILL_FREE, precompile, problem_with
from cholsolve.runtime.compiler import nvrtc_version
from cholsolve.tuning.active import default_table

__all__ = ["ARCHITECTURES", "SPILL_FREE", "kernels_of", "main", "problem_with"]

ARCHITECTURES = (75, 80, 86, 90, 100, 120)


def main(architectures: Iterable[int]) -> int:
    failures = 0
    for sm in architectures:
        kernels = kernels_of(default_table(sm).rows)
        precompile(kernels, sm, meanwhile=interpreter)  # Built once, and not by each worker below.
        with ProcessPoolExecutor() as pool:
            problems = [p for p in pool.map(problem_with, kernels, repeat(sm)) if p]
        version = ".".join(map(str, nvrtc_version()))
        print(f"sm_{sm}, NVRTC {version}: {len(kernels)} kernels, {len(problems)} problems")
        print(*(f"  {problem}\n" for problem in problems), sep="", end="", flush=True)
        failures += len(problems)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main([int(sm) for sm in sys.argv[1:]] or ARCHITECTURES))
