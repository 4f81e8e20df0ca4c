"""What the compiler and the host add: spills, the time of a call, and that of a first use."""

import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, cast
from unittest import mock

import numpy as np

import cholsolve
from bench.counts.counters import SM, Count, microseconds, worst
from cholsolve.emulator.device import Emulator
from cholsolve.launches.catalog import kernels_of
from cholsolve.measure.compiling import SPILL_FREE
from cholsolve.runtime.compiler import compile_kernel
from cholsolve.tuning.active import default_table
from cholsolve.tuning.table import DTYPES


def local_memory() -> Iterator[Count]:
    for sm in SPILL_FREE:
        kernels = kernels_of(default_table(sm).rows)
        with ProcessPoolExecutor() as pool:
            binaries = list(pool.map(partial(compile_kernel, sm=sm), kernels))
        spilling = [binary.kernel for binary in binaries if binary.local_bytes]
        name = f"Kernels with spills or local memory, of {len(kernels)} for sm_{sm}"
        yield Count(name, len(spilling), "; ".join(spilling), at_most=0)


def host_time() -> Iterator[Count]:
    device, host = Emulator(SM), np.eye(4)
    a, out = device.upload(host), device.upload(host)
    stub = mock.Mock(kernel=lambda *_: None)
    vars(device).update(load=lambda _: stub, empty=lambda *_: out)
    ours = microseconds(partial(cholsolve.cholesky, cast(Any, a), check=False))
    numpy = microseconds(partial(np.linalg.cholesky, host))
    name = "Host time of a cached call / numpy.linalg.cholesky (aim: 1.25)"
    yield Count(name, ours / numpy, f"{ours:.1f} us against {numpy:.1f} us, on a 4 x 4")


def first_use() -> Iterator[Count]:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for dtype, n in itertools.product(DTYPES, (32, 1024)):
            config = default_table(SM).choose("potrf", np.dtype(dtype), n=n, batch=1)
            start = time.perf_counter()
            with mock.patch.dict(os.environ, CHOLSOLVE_CACHE_DIR=folder):
                compile_kernel(config.instantiations(np.dtype(dtype))[0], SM)
            figures[f"{config.kernel}, {dtype}"] = time.perf_counter() - start
    yield worst("Seconds to compile one kernel (aim: 3)", figures)
