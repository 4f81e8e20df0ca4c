"""What a loaded function runs: our kernels in the emulator, and CuPy's own on the host."""

import ctypes
import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from cholsolve.runtime.cache import cached, contents_of
from cholsolve.runtime.compiler import Binary

_PRELUDE = Path(__file__).with_name("prelude.h")
_FLAGS = ("-std=c++17", "-O1", "-w", "-fpermissive", "-fno-strict-aliasing", "-fPIC", "-shared")


class EmulatedKernel:
    """CuPy loads the cubin, and the emulator runs the PTX that lies beside it."""

    def __init__(self, path, symbol, card):
        facts = json.loads(contents_of(path.with_suffix(".json")))
        binary = Binary(kernel=symbol, stem=str(path.with_suffix("")), **facts)
        assert path.suffix in (".cubin", ".ptx")
        assert symbol == binary.symbol
        self.card, self.parameters, self.function = card, binary.parameters, card.load(binary)

    def launch(self, blocks, threads, arguments, shared_bytes, stream, **how):
        self.function.kernel(
            (blocks,), (threads,), [*map(np.void, arguments)], shared_bytes, stream, **how
        )


def module_for_host(source, *_, **__):
    """Replaces CuPy's call of NVRTC. Compiling waits until the kernel's name is known."""
    import cupy

    # Every kernel includes this, few use it, and it is made of intrinsics.
    text = source.replace("#include <cupy/atomics.cuh>", "").encode()
    stem, module = cached([HostKernel.SUFFIX], text, lambda: [text]), cupy.cuda.Module()
    module.load_file(str(stem.with_suffix(HostKernel.SUFFIX)))
    return module


class HostKernel:
    """CuPy's copies, arithmetic and reductions are not under test, and need more PTX than the
    emulator has."""

    SUFFIX = ".cupy"

    def __init__(self, path, symbol, card):
        import cupy

        source = path.read_text()
        program = f"{_PRELUDE.read_text()}\n{source}\nEXPORT({symbol}, {int('__sync' in source)})\n"
        headers = Path(cupy.__file__).parent / "_core/include"
        key = program, _FLAGS, cupy.__version__
        stem = cached([".so"], key, lambda: [_compile(program, headers)])
        self.card, self._library = card, ctypes.CDLL(str(stem.with_suffix(".so")))
        sizes = (ctypes.c_int * 256)()
        self.parameters = sizes[: self._library.standin_parameters(sizes)]

    def launch(self, blocks, threads, arguments, shared_bytes, stream):
        addresses = (ctypes.c_char_p * len(arguments))(*arguments)
        stream.submit(lambda _: self._library.standin_launch(blocks, threads, addresses))


def _compile(program, headers):
    folders = headers, headers / "cupy/_cccl/thrust", headers / "cupy/_cccl/libcudacxx"
    with tempfile.TemporaryDirectory() as folder:
        command = [*shlex.split(os.environ.get("CXX") or "c++"), *_FLAGS]
        command += [*(f"-I{f}" for f in folders), "-o", f"{folder}/kernel.so", "-x", "c++", "-"]
        done = subprocess.run(command, input=program, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return Path(folder, "kernel.so").read_bytes()
