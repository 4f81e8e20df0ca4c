"""Compiles many kernels ahead of their use, and judges the results."""

import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed

from cholsolve.emulator.decoder import decode
from cholsolve.emulator.library import EmulatorError
from cholsolve.runtime import Kernel
from cholsolve.runtime.architectures import shared_limit
from cholsolve.runtime.cache import UnwrittenWarning
from cholsolve.runtime.compiler import CompileError, compile_kernel, is_compiled
from cholsolve.runtime.progress import progress

SPILL_FREE = (80, 90)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to report.
    warnings.simplefilter("error", UnwrittenWarning)


def precompile(
    kernels: Iterable[Kernel], sm: int, meanwhile: Callable[[], object] = lambda: None
) -> dict[Kernel, CompileError | None]:
    """Those that the cache lacked, each with its error if it has one.

    There is a process for each core, so that no lock inside NVRTC holds any back.
    """
    missing = [kernel for kernel in dict.fromkeys(kernels) if not is_compiled(kernel, sm)]
    pool = ProcessPoolExecutor(
        len(os.sched_getaffinity(0)),
        multiprocessing.get_context("spawn"),  # The parent may have started CUDA.
        _start_worker,
    )
    outcomes: dict[Kernel, CompileError | None] = dict.fromkeys(missing)
    try:
        jobs = {pool.submit(compile_kernel, kernel, sm): kernel for kernel in missing}
        meanwhile()
        with progress("compiling kernels", len(jobs)) as bar:
            for job in as_completed(jobs):
                try:
                    job.result()
                except CompileError as error:
                    outcomes[jobs[job]] = error
                except UnwrittenWarning as warning:  # No other process can use their work.
                    warnings.warn(warning, stacklevel=1)
                    break
                bar.advance()
    finally:
        pool.shutdown(cancel_futures=True)
    return outcomes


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
