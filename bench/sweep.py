"""Check every default instantiation for every architecture: `python -m bench.sweep [SM ...]`.

Each must compile, load in the emulator, and fit as many blocks to a multiprocessor as it asks for.
On sm_80 and sm_90 it must use no local memory. One architecture by itself shares no work with
another.
"""

import re
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

from cholsolve.emulator.library import interpreter
from cholsolve.launches.catalog import kernels_of
from cholsolve.measure.compiling import precompile, problem_with
from cholsolve.runtime import Kernel
from cholsolve.runtime.architectures import multiprocessor
from cholsolve.runtime.compiler import Binary, compile_kernel, nvrtc_version
from cholsolve.tuning.active import default_table

ARCHITECTURES = (75, 80, 86, 89, 87, 90, 100, 103, 120)
# NVRTC writes the same for both, if it fits the later card, and only the assembly differs.
SAME_PTX = {86: 80, 89: 86, 87: 89, 103: 100, 120: 103}
_SAME_ASSEMBLY = 87, 89, 103  # As far as the assembler's instruction set goes.


def crowding(binary: Binary, sm: int) -> str | None:
    """What is wrong if fewer blocks fit a multiprocessor than the launch bounds ask for."""
    bound = re.search(r"\.minnctapersm (\d+)", binary.ptx.read_text())
    asked, sizes = (
        int(bound[1]) if bound else 1,
        (binary.shared_bytes, binary.threads, binary.registers),
    )
    if (fitting := multiprocessor(sm).blocks_that_fit(*sizes)) >= asked:
        return None
    each = "{} bytes of shared memory, {} threads and {} registers".format(*sizes)
    return f"{binary.kernel}: {fitting} of {asked} blocks fit a multiprocessor, with {each}"


def _problem(kernel: Kernel, sm: int) -> str | None:
    return problem_with(kernel, sm) or crowding(compile_kernel(kernel, sm), sm)


def _to_compile(kernels: list[Kernel], sm: int, known: dict[Kernel, Binary]) -> list[Kernel]:
    """One that has passed with the same PTX only has to fit. Every file is still assembled for
    each instruction set."""
    last = () if sm in _SAME_ASSEMBLY else {kernel.name: kernel for kernel in kernels}.values()
    return [k for k in kernels if k not in known or k in last or crowding(known[k], sm)]


def main(architectures: Sequence[int]) -> int:
    failed, passed = False, dict[int, dict[Kernel, Binary]]()
    version = ".".join(map(str, nvrtc_version()))
    for sm in architectures:
        every = kernels_of(default_table(sm).rows)
        known = passed.get(SAME_PTX.get(sm, 0), {})
        kernels = _to_compile(every, sm, known)
        precompile(kernels, sm, meanwhile=interpreter)  # Built once, and not by each worker below.
        with ProcessPoolExecutor() as pool:
            found = dict(zip(kernels, pool.map(_problem, kernels, repeat(sm)), strict=True))
        passed[sm] = known | {k: compile_kernel(k, sm) for k in kernels if not found[k]}
        problems = [f"  {problem}" for problem in found.values() if problem]
        counts = f"{len(every)} kernels, {len(kernels)} compiled, {len(problems)} problems"
        print(f"sm_{sm}, NVRTC {version}: {counts}", *problems, sep="\n", flush=True)
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main([int(sm) for sm in sys.argv[1:]] or ARCHITECTURES))
