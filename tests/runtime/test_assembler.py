"""Machine code for sm_100 and newer comes only from an assembler that has NVIDIA's fix."""

import re
import subprocess
import sys

import numpy as np
import pytest
from cuda.pathfinder import find_nvidia_binary_utility

import cholsolve
from cholsolve.emulator.device import Emulator
from cholsolve.runtime import assembler, compiler
from cholsolve.runtime.compiler import CompileError, Kernel, assembled_by, compile_kernel
from tests.support.devices import get, put

KERNEL = Kernel("find_pivot", ("float32",))
installed = assembler.installed.__wrapped__


@pytest.fixture(autouse=True)
def affected_nvrtc(tmp_path, monkeypatch):
    monkeypatch.setenv("CHOLSOLVE_CACHE_DIR", str(tmp_path / "cache"))
    version = min(compiler.nvrtc_version(), (13, 2))
    monkeypatch.setattr(compiler, "nvrtc_version", lambda: version)


@pytest.fixture(
    params=["nvidia-nvjitlink", pytest.param("nvidia-cuda-nvcc", marks=pytest.mark.slow)]
)
def wheel(request, tmp_path, monkeypatch):
    if request.param == "nvidia-cuda-nvcc":  # It must stay out of an environment for CUDA 12.
        command = [sys.executable, "-m", "uv", "pip", "install", "--no-deps", "--target"]
        subprocess.run([*command, tmp_path / "wheel", request.param], check=True)
        monkeypatch.syspath_prepend(tmp_path / "wheel")
    found = tuple(a for a in installed() if a.wheel == request.param)
    monkeypatch.setattr(assembler, "installed", lambda: found)
    return found[0] if found else pytest.skip(f"{request.param} is absent or has no fix")


def release_of(binary):
    """As the assembler notes it in the cubin."""
    releases = re.findall(rb"release (\d+)\.(\d+)", binary.cubin.read_bytes())
    return max((int(major), int(minor)) for major, minor in releases)


@pytest.mark.parametrize("sm", [100, 120])
def test_the_cubin_is_the_fixed_assemblers(wheel, sm, monkeypatch):
    made, real = [], assembler.Assembler.assemble
    monkeypatch.setattr(
        assembler.Assembler, "assemble", lambda *a: (made.append(real(*a)), made[0])[1]
    )
    binary = compile_kernel(KERNEL, sm)
    assert binary.cubin.read_bytes() == made[0][0]
    assert binary.symbol.encode() in binary.cubin.read_bytes()
    assert release_of(binary) >= (13, 3)
    assert (assembled_by(sm), binary.local_bytes) == (13, 0)
    assert 0 < binary.registers < 64
    assert compile_kernel(KERNEL, sm) == binary
    assert len(made) == 1


@pytest.mark.emulator
def test_it_fuses_nothing_that_the_emulator_sees_apart(wheel, kernel_folder):
    (kernel_folder / "apart.cu").write_text(
        "__global__ void __launch_bounds__(32) apart(float* x) { x[0] = x[1] * x[2] + x[3]; }"
    )
    command = [find_nvidia_binary_utility("nvdisasm"), compile_kernel(Kernel("apart"), 120).cubin]
    code = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert ("FMUL" in code, "FADD" in code, "FFMA" in code) == (True, True, False)


def test_its_errors_carry_its_log(wheel):
    with pytest.raises(CompileError, match="nonsense"):
        wheel.assemble(b".version 8.8\n.target sm_120\nnonsense;\n", 120)


def test_older_cards_keep_nvrtcs_own(monkeypatch):
    monkeypatch.setattr(assembler.Assembler, "assemble", None)
    assert compile_kernel(KERNEL, 90).cubin.read_bytes()
    assert assembled_by(90) == compiler.nvrtc_version()[0]


@pytest.mark.emulator
def test_with_none_the_cache_holds_no_machine_code_and_the_emulator_runs(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # As a release that trusted every NVRTC left the cache.
        patch.setattr(compiler, "is_trusted", lambda *_: True)
        assert compile_kernel(KERNEL, 120).cubin.read_bytes()
    monkeypatch.setattr(assembler, "installed", tuple)
    assert (compile_kernel(KERNEL, 120).cubin.read_bytes(), assembled_by(120)) == (b"", None)
    monkeypatch.delenv("CHOLSOLVE_CACHE_DIR")
    assert get(cholsolve.cho_logdet(put(Emulator(120), np.eye(2)))) == 0


def test_each_assembler_has_its_own_place_in_the_cache(wheel, monkeypatch):
    stems = {compile_kernel(KERNEL, 120).stem}
    for others in (), (wheel._replace(version="13.99.0"),):
        monkeypatch.setattr(assembler, "installed", lambda others=others: others)
        stems.add(compile_kernel(KERNEL, 120).stem)
    assert len(stems) == 3


@pytest.mark.parametrize(
    ("version", "fixed"),
    [("13.0.88", False), ("13.2.78", False), ("13.3.33", True), ("13.10.1.post1", True)],
)
def test_a_wheel_is_judged_by_its_version(tmp_path, monkeypatch, version, fixed):
    (folder := tmp_path / f"nvidia_cuda_nvcc-{version}.dist-info").mkdir()
    (folder / "METADATA").write_text(f"Name: nvidia-cuda-nvcc\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert [a.version for a in installed() if "nvcc" in a.wheel] == [version] * fixed
