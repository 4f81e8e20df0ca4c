"""Check every default instantiation for every architecture: `python -m bench.sweep [SM ...]`.

Each must compile, fit its card and load in the emulator, and on sm_80 and sm_90 use no local
memory. One architecture by itself shares no work with another.
"""

import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

from cholsolve.emulator.library import interpreter
from cholsolve.launches.catalog import kernels_of
from cholsolve.measure.compiling import precompile, problem_with
from cholsolve.runtime import Kernel
from cholsolve.runtime.architectures import shared_limit
from cholsolve.runtime.compiler import compile_kernel, nvrtc_version
from cholsolve.tuning.active import default_table

ARCHITECTURES = (75, 80, 86, 90, 100, 120)
SAME_PTX = {86: 80, 120: 100}  # NVRTC writes the same for both, and only the assembly differs.


def _to_compile(kernels: list[Kernel], sm: int, passed: dict[int, set[Kernel]]) -> list[Kernel]:
    """One that has passed with the same PTX only has to fit. Every file is still assembled."""
    twin, last = SAME_PTX.get(sm, 0), {kernel.name: kernel for kernel in kernels}
    known = passed.get(twin, set()) - {*last.values()}
    room = shared_limit(sm)
    return [k for k in kernels if k not in known or compile_kernel(k, twin).shared_bytes > room]


def main(architectures: Sequence[int]) -> int:
    failed, passed = False, dict[int, set[Kernel]]()
    version = ".".join(map(str, nvrtc_version()))
    for sm in architectures:
        every = kernels_of(default_table(sm).rows)
        kernels = _to_compile(every, sm, passed)
        precompile(kernels, sm, meanwhile=interpreter)  # Built once, and not by each worker below.
        with ProcessPoolExecutor() as pool:
            found = dict(zip(kernels, pool.map(problem_with, kernels, repeat(sm)), strict=True))
        passed[sm] = {kernel for kernel, problem in found.items() if not problem}
        problems = [f"  {problem}" for problem in found.values() if problem]
        counts = f"{len(every)} kernels, {len(kernels)} compiled, {len(problems)} problems"
        print(f"sm_{sm}, NVRTC {version}: {counts}", *problems, sep="\n", flush=True)
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main([int(sm) for sm in sys.argv[1:]] or ARCHITECTURES))
