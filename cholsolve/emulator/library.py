"""Builds the C++ interpreter on first use, and describes its structs."""

import ctypes
import functools
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np

from cholsolve.runtime.cache import cache_path, written_atomically

_FOLDER = Path(__file__).parent
# The interpreter must round as the PTX says, so the compiler may not fuse anything.
_FLAGS = (
    "-std=c++20",
    "-O3",
    "-march=native",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fPIC",
)

INSTRUCTION_HEAD, INSTRUCTION_OPERANDS = 4, 20
TALLY = np.dtype(
    [(name, "u8") for name in ("warps", "lanes", "sectors", "wavefronts", "ideal_wavefronts")]
)
WORD = np.dtype([("writer", "u4"), ("rest", "u4", 9)])


class EmulatorError(RuntimeError):
    """The emulator cannot run, or has caught a kernel or launch breaking CUDA's rules."""


class Request(ctypes.Structure):
    _fields_ = (
        *(
            (name, ctypes.c_void_p)
            for name in ("code", "constants", "parameters", "allocations", "concurrent", "tallies")
        ),
        *(
            (name, ctypes.c_uint32)
            for name in (
                *("constant_count", "register_count", "allocation_count", "concurrent_count"),
                *("blocks", "threads", "shared_bytes"),
                *("first_serial", "residency", "seed", "checking", "fault_pc"),
            )
        ),
        ("fault", ctypes.c_char * 400),
    )


def _run_compiler(*arguments: str) -> str:
    compiler = os.environ.get("CXX") or "c++"
    command = [*shlex.split(compiler), *_FLAGS, *arguments]
    try:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout
    except FileNotFoundError:
        raise EmulatorError(
            f"the emulator builds itself with a C++ compiler, and {compiler!r} was not found: "
            "install g++ or clang++, or name yours in CXX"
        ) from None
    except subprocess.CalledProcessError as error:
        raise EmulatorError(
            f"{compiler!r} could not build the emulator, which needs C++20:\n{error.stderr}"
        ) from None


@functools.cache
def interpreter() -> ctypes.CDLL:
    sources = sorted(_FOLDER.glob("*.cpp"))
    texts = [path.read_bytes() for path in (*sources, *sorted(_FOLDER.glob("*.h")))]
    # The macros name the compiler and this CPU's features: machines can share a cache folder.
    macros = sorted(_run_compiler("-dM", "-E", "-x", "c++", os.devnull).splitlines())
    path = cache_path(".so", texts, _FLAGS, macros)
    if not path.exists():
        with written_atomically(path) as draft:
            _run_compiler("-shared", "-o", str(draft), *map(str, sources))
    return ctypes.CDLL(str(path))
