"""Assembles PTX where NVRTC's own assembler cannot be trusted.

From CUDA 12.8 to 13.2 Update 1, machine code for sm_100 and newer can leave stale values in
registers after nested divergence. PyTorch and the `cuda12` extra both pin such an NVRTC, so each
extra also brings a newer assembler. No one wheel suits both: PyTorch 2.11 pins nvJitLink, and
the wheel of ptxas brings CUDA 13's headers, which break the kernels of CuPy for CUDA 12.
"""

import ctypes
import subprocess
from importlib import metadata
from itertools import islice
from typing import Any, NamedTuple

from cholsolve.runtime.threads import once

Version = tuple[int, int]

FIXED_IN = (13, 3)  # So is 13.2 Update 2, but neither NVRTC nor a driver reports its update.
_FIRST_AFFECTED = 100
_RETIRED = 101  # CUDA 13 calls that card sm_110.
_PROGRAMS = {"nvidia-cuda-nvcc": "ptxas", "nvidia-nvjitlink": "libnvJitLink.so.13"}
_INPUT_PTX = 2  # nvJitLinkInputType


class CompileError(RuntimeError):
    """NVRTC or an assembler refused a kernel."""


def is_trusted(version: Version, sm: int) -> bool:
    """Whether the assembler of that CUDA release, in NVRTC or in a driver, is right for `sm`."""
    return sm < _FIRST_AFFECTED or version >= FIXED_IN


class Assembler(NamedTuple):
    wheel: str
    version: str

    def assemble(self, ptx: bytes, sm: int) -> tuple[bytes, str]:
        """The cubin, and the report of its registers and spills."""
        program = _PROGRAMS[self.wheel]
        # Not by cuda.pathfinder, which settles for an older one that the process has loaded.
        (path,) = (
            file.locate() for file in metadata.files(self.wheel) or () if file.name == program
        )
        run = _ptxas if program == "ptxas" else _nvjitlink
        return run(str(path), ptx, [f"-arch=sm_{sm}", "-lineinfo"])


@once
def installed() -> tuple[Assembler, ...]:
    """Those that have the fix."""
    found = (
        Assembler(wheel, distribution.version)
        for wheel in _PROGRAMS
        for distribution in islice(metadata.distributions(name=wheel), 1)
    )
    return tuple(a for a in found if FIXED_IN <= (*map(int, a.version.split(".")[:2]),) < (14,))


def assembler_for(sm: int) -> Assembler | None:
    return next(iter(installed()), None) if sm != _RETIRED else None


def _ptxas(path: str, ptx: bytes, options: list[str]) -> tuple[bytes, str]:
    command = [path, *options, "--fmad=false", "-v", "-o", "/dev/stdout", "-"]
    done = subprocess.run(command, input=ptx, capture_output=True)
    if done.returncode:
        raise CompileError(f"{path} failed with status {done.returncode}:\n{done.stderr.decode()}")
    return done.stdout, done.stderr.decode()


def _nvjitlink(path: str, ptx: bytes, options: list[str]) -> tuple[bytes, str]:
    library, handle = ctypes.CDLL(path), ctypes.c_void_p()

    def fetch(what: str) -> bytes:
        call(f"Get{what}Size", handle, ctypes.byref(size := ctypes.c_size_t()))
        call(f"Get{what}", handle, buffer := ctypes.create_string_buffer(size.value + 1))
        return buffer.raw[: size.value]

    def call(name: str, *arguments: Any) -> None:
        if status := library[f"nvJitLink{name}"](*arguments):
            log = fetch("ErrorLog") if name in ("AddData", "Complete") else b""
            raise CompileError(f"nvJitLink{name} failed with status {status}:\n{log.decode()}")

    # A hit in its own cache would leave no report.
    flags = [flag.encode() for flag in (*options, "-fma=0", "-no-cache", "-Xptxas=-v")]
    call("Create", ctypes.byref(handle), len(flags), (ctypes.c_char_p * len(flags))(*flags))
    try:
        call("AddData", handle, _INPUT_PTX, ptx, ctypes.c_size_t(len(ptx)), b"kernel.ptx")
        call("Complete", handle)
        return fetch("LinkedCubin"), fetch("InfoLog").decode()
    finally:
        call("Destroy", ctypes.byref(handle))
