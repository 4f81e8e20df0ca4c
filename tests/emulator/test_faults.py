"""The emulator can fail: each fault is planted, if possible in a real kernel, and reported."""

import os
import subprocess
import sys

import numpy as np
import pytest

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.emulator.library import EmulatorError
from cholsolve.runtime.compiler import Kernel, compile_kernel
from cholsolve.runtime.executor import LaunchError
from cholsolve.runtime.plan import Stream
from cholsolve.runtime.view import BATCH, dense
from tests.support import families
from tests.support.devices import get, launch, put
from tests.support.paths import cholesky_path

pytestmark = pytest.mark.emulator

# File, text, its replacement, an order that runs it, and the report.
MUTATIONS = {
    "block barrier": (
        "core/strips.cuh",
        "__syncthreads(); // The strip is up to date in every row.",
        "__syncwarp();",
        136,
        r"no block barrier between.*strips\.cuh:\d+ from .*potrf_panel\.cu:\d+",
    ),
    "barrier after the look-ahead": (
        "cholesky/factor.cuh",
        "__syncthreads(); // The strip's diagonal block is final, and the rest up to date.",
        "__syncwarp();",
        50,
        "no block barrier between|uninitialised shared",
    ),
    "warp barrier": ("cholesky/lanes.cuh", "__syncwarp();", "", 16, "no warp barrier between"),
    "warp barrier in a tile": ("cholesky/factor.cuh", "__syncwarp();", "", 50, "no warp barrier"),
    "cp.async wait": (
        "core/product.cuh",
        "int end) {\n    wait_copies<kAhead - 1>",
        "int end) {\n    wait_copies<kAhead>",
        136,
        "not been waited for",
    ),
    "flag wait": (
        "cholesky/potrf_panel.cu",
        "wait_for(progress(j), j);",
        "__syncthreads();",
        136,
        "no release and acquire between|uninitialised global",
    ),
    "wait for the prepared tile": (
        "cholesky/potrf_panel.cu",
        "wait_for(prepared(i), 0);",
        "__syncthreads();",
        136,
        "no release and acquire between|uninitialised global",
    ),
    "release": ("core/ptx.cuh", "st.release", "st.relaxed", 136, "no release and acquire between"),
    "acquire": ("core/ptx.cuh", "ld.acquire", "ld.relaxed", 136, "no release and acquire between"),
    "barrier before the release": (
        "core/sync.cuh",
        "__syncthreads(); // Every thread's writes come before the release.",
        "",
        136,
        "no release and acquire between|uninitialised global",
    ),
    "flag": ("cholesky/potrf_panel.cu", "(factors ? i : j) + 1);", "j);", 136, "deadlock"),
}


# Each compiles a kernel of its own.
QUICK = "block barrier", "warp barrier", "cp.async wait", "release", "flag"


@pytest.mark.parametrize(
    "missing", [m if m in QUICK else pytest.param(m, marks=pytest.mark.slow) for m in MUTATIONS]
)
def test_missing_synchronisation_in_a_real_kernel(kernel_folder, missing):
    name, text, replacement, n, report = MUTATIONS[missing]
    source = (kernel_folder / name).read_text()
    assert source.count(text) == 1
    (kernel_folder / name).write_text(source.replace(text, replacement))
    with pytest.raises(EmulatorError, match=report):
        cholsolve.cholesky(put(Emulator(check=True), families.easy((), n, "float64")))


# In order: the fork, then bulk for urgent and urgent for bulk in turn, and last the join.
@pytest.mark.parametrize("dropped", [0, 1, 4, 7])
def test_missing_stream_wait_in_the_real_scheduler(monkeypatch, dropped):
    waits, wait = iter(range(8)), Stream.wait
    monkeypatch.setattr(Stream, "wait", lambda *streams: next(waits) == dropped or wait(*streams))
    device = Emulator(check=True)
    values = put(device, families.easy((), 256, "float64"))
    with (
        cholesky_path(device, "float64", "blocked"),
        pytest.raises(EmulatorError, match="no stream wait"),
    ):
        get(cholsolve.cholesky(cholsolve.gemm(values, values)))


def run_faulty(fault, one=np.int32(1)):  # noqa: B008
    device = Emulator(check=True)
    output = device.empty((64,), np.dtype("int32"))
    launch(
        device, Kernel("faulty", (fault,)), 1, device.upload(np.arange(64, dtype="i4")), output, one
    )
    return get(output)


@pytest.mark.usefixtures("kernel_folder")
class TestPlantedFaults:
    def test_none(self):
        assert np.array_equal(run_faulty("none"), np.arange(64)[::-1])

    @pytest.mark.parametrize(
        ("fault", "report"),
        [
            (
                "global_bounds",
                r"out-of-bounds global memory: 4 bytes by thread 63 .* faulty\.cu:\d+",
            ),
            ("shared_bounds", "out-of-bounds shared memory"),
            ("global_alignment", "misaligned global memory"),
            ("shared_alignment", "misaligned shared memory"),
            ("global_uninitialised", "uninitialised global memory"),
            ("shared_uninitialised", "uninitialised shared memory"),
            ("write_after_read", "race: .* shared memory .* no block barrier"),
            ("non_coherent", r"ld\.global\.nc"),
            ("divergent_barrier", "part of a warp|different|race|uninitialised"),
            ("unknown_instruction", "instruction .* is not emulated"),
            ("unknown_register", "%nctaid.x is not emulated"),
        ],
    )
    def test_in_a_kernel(self, fault, report):
        with pytest.raises(EmulatorError, match=report):
            run_faulty(fault)

    def test_the_launcher_refuses(self):
        with pytest.raises(LaunchError, match=r"sizes \[8, 8, 4\], not \[8, 8, 8\]"):
            run_faulty("none", np.int64(1))
        with pytest.raises(LaunchError, match="definite size"):
            run_faulty("none", 1)
        with pytest.raises(LaunchError, match="240000 bytes of shared memory"):
            run_faulty("too_much_shared")

    @pytest.mark.parametrize(
        ("change", "report"),
        [
            ({"one": np.int64(1)}, r"arguments of sizes \[8, 8, 8\]"),
            ({"blocks": 0}, "a grid of 0 blocks"),
            ({"blocks": 2**31}, "a grid of"),
            ({"threads": 96}, "a block of 96 threads"),
            ({"shared": 52_000}, "without opting in"),
            ({"shared": 228 * 1024}, "above the card's"),
            ({"pointer": 4096}, "freed or foreign memory"),
        ],
    )
    def test_the_emulator_refuses_behind_the_launcher(self, change, report):
        device = Emulator()
        array = device.upload(np.arange(64, dtype="i4"))
        function = device.load(compile_kernel(Kernel("faulty", ("none",)), 90))
        right = {
            "blocks": 1,
            "threads": 64,
            "pointer": array.data.ptr,
            "one": np.int32(1),
            "shared": 256,
        }

        def call(blocks, threads, pointer, one, shared):
            arguments = [pointer, pointer, one]
            function.kernel((blocks,), (threads,), arguments, shared, device.current_stream())

        call(**right)
        with pytest.raises(EmulatorError, match=report):
            call(**right | change)


def test_pointers_are_found_in_the_bare_bytes_of_an_operand():
    device = Emulator()
    function = device.load(compile_kernel(Kernel("identity", ("float32",)), 90))
    array, other = (device.empty((2, 2), np.dtype("float32")) for _ in range(2))
    operand = np.array(dense(0, array.dtype, (2, 2)).as_batch(), BATCH)
    operand["data"] = array.data.ptr

    def call():
        function.kernel((1,), (256,), [np.void(operand.tobytes())], 0, device.current_stream())

    call()
    assert np.array_equal(get(array), np.eye(2))
    operand["strides"][0] = (other.data.ptr - array.data.ptr) // 4
    with pytest.raises(EmulatorError, match="out-of-bounds global memory"):
        call()
    del array
    with pytest.raises(EmulatorError, match="freed or foreign memory"):
        call()


def test_fresh_memory_is_poisoned():
    assert np.isnan(get(Emulator().empty((3,), np.dtype("float32")))).all()


def test_rules_of_capture():
    device = Emulator()
    array, stream, side = put(device, np.eye(2)), device.current_stream(), device.new_stream()
    stream.begin_capture()
    with pytest.raises(EmulatorError, match="during its capture"):
        get(array)
    device.wait(side, stream)
    with device.using(side):
        cholsolve.cholesky(array, out=array, check=False)
    with pytest.raises(EmulatorError, match="never waited for"):
        stream.end_capture()


def test_no_compiler_gets_a_clear_message():
    environment = os.environ | {"CXX": "no-such-compiler", "CHOLSOLVE_DEVICE": "emulator"}
    done = subprocess.run(
        [sys.executable, "-m", "cholsolve"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "'no-such-compiler' was not found: install g++" in done.stderr
