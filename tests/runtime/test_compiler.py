"""The compile path and its disk cache."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cholsolve.emulator import library
from cholsolve.runtime import compiler
from cholsolve.runtime.compiler import CompileError, Kernel, compile_kernel, target_for

KERNEL = Kernel("find_pivot", ("float32",))
DAMAGE = {
    "deleted": None,
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zero-filled": lambda data: bytes(len(data)),
    "one bit": lambda data: data[:-2] + bytes([data[-2] ^ 1]) + data[-1:],
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHOLSOLVE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("sm", [75, 120])
def test_what_a_binary_knows(sm):
    binary = compile_kernel(KERNEL, sm)
    assert (binary.parameters, binary.threads, binary.shared_bytes) == ([88, 16, 4, 4], 256, 0)
    assert 0 < binary.registers < 64
    assert binary.symbol.encode() in binary.cubin.read_bytes()
    assert f".target sm_{sm}" in binary.ptx.read_text()
    assert ".ftz" not in binary.ptx.read_text()


def test_a_kernel_declares_its_tasks_and_workspace():
    assert compile_kernel(KERNEL, 90).tasks == [256, 1, 1]
    assert compile_kernel(Kernel("copy", ("float32",)), 90).tasks == [256, 8, 1]
    assert compile_kernel(Kernel("clear"), 90).workspace == [8, 4]


def test_the_second_use_comes_from_disk(monkeypatch):
    first = compile_kernel(KERNEL, 90)
    monkeypatch.setattr(compiler, "_compile", lambda *_: pytest.fail("compiled again"))
    assert compile_kernel(KERNEL, 90) == first


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_file_of_a_kernel_is_rebuilt(cache, damage):
    binary = compile_kernel(KERNEL, 90)
    whole = {path: path.read_bytes() for path in cache.iterdir()}
    for path, content in whole.items():
        path.unlink()
        if damage != "deleted":
            path.write_bytes(DAMAGE[damage](content))
        assert compile_kernel(KERNEL, 90) == binary
        assert {path: path.read_bytes() for path in cache.iterdir()} == whole


@pytest.mark.emulator
def test_a_damaged_emulator_is_rebuilt_before_it_is_loaded(cache, tmp_path, monkeypatch):
    (tmp_path / "small.cpp").write_text('extern "C" int find_opcode() { return 7; }')
    monkeypatch.setattr(library, "_FOLDER", tmp_path)
    library.interpreter.__wrapped__()
    (path,) = cache.glob("*.so")
    whole = path.read_bytes()
    path.unlink()  # Writing into a library that is loaded would crash this process.
    path.write_bytes(DAMAGE["cut short"](whole))
    assert library.interpreter.__wrapped__().find_opcode() == 7
    assert len(path.read_bytes()) == len(whole)


@pytest.mark.parametrize(("version", "uncached"), [((12, 8), False), ((12, 9), True)])
def test_nvrtcs_own_cache_is_off_wherever_it_has_the_option(monkeypatch, version, uncached):
    """A hit, which needs a driver, leaves no count of registers in the log."""
    given, real = [], compiler._compile
    monkeypatch.setattr(compiler, "nvrtc_version", lambda: version)
    monkeypatch.setattr(compiler, "_compile", lambda *a: (given.extend(a[-1]), real(*a))[1])
    compile_kernel(KERNEL, 90)
    assert ("--no-cache" in given) == uncached


def test_the_trap_can_be_put_off_or_removed(monkeypatch, kernel_folder):
    (kernel_folder / "waiting.cu").write_text(
        '#include "core/sync.cuh"\n'
        "__global__ void __launch_bounds__(32) waiting(unsigned* x) { x[1] = poll(x, 0); }"
    )

    def ptx(seconds):
        monkeypatch.setenv("CHOLSOLVE_TRAP_SECONDS", seconds)
        return compile_kernel(Kernel("waiting"), 90).ptx.read_text()

    other = compile_kernel(KERNEL, 90)
    assert re.search(r", 6000000000\d;.*trap;", ptx(""), re.S)
    assert re.search(r", 360000000000\d;.*trap;", ptx("3600"), re.S)
    assert "trap;" not in ptx("0")
    assert compile_kernel(KERNEL, 90) == other
    with pytest.raises(ValueError, match=r"CHOLSOLVE_TRAP_SECONDS must be .* not 'never'"):
        ptx("never")


def test_everything_that_matters_is_in_the_key(kernel_folder, monkeypatch):
    stems = [compile_kernel(KERNEL, 90).stem, compile_kernel(KERNEL, 80).stem]
    stems.append(compile_kernel(Kernel("find_pivot", ("float64",)), 90).stem)
    for name in "util/find_pivot.cu", "core/scalar.cuh":
        with (kernel_folder / name).open("a") as file:
            file.write("// edited\n")
        stems.append(compile_kernel(KERNEL, 90).stem)
    monkeypatch.setattr(compiler, "nvrtc_version", lambda: (99, 0))
    stems.append(compile_kernel(KERNEL, 90).stem)
    monkeypatch.setitem(compiler.Binary.__annotations__, "another fact", int)
    stems.append(compile_kernel(KERNEL, 90).stem)
    assert len(set(stems)) == len(stems)


def test_a_card_that_nvrtc_does_not_know_gets_older_code():
    assert target_for(90) == 90
    assert 120 <= target_for(990) < 990


def test_errors_carry_the_compilers_log():
    with pytest.raises(CompileError, match="float128"):
        compile_kernel(Kernel("find_pivot", ("float128",)), 90)


def test_a_cache_that_cannot_be_written(cache):
    cache.write_text("a file in the way")
    with pytest.warns(RuntimeWarning, match="set CHOLSOLVE_CACHE_DIR"):
        assert compile_kernel(KERNEL, 90).cubin.read_bytes().startswith(b"\x7fELF")


def test_a_full_disk(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.warns(RuntimeWarning, match=r"No space left.*set CHOLSOLVE_CACHE_DIR"):
        binary = compile_kernel(KERNEL, 90)
    assert binary.symbol in binary.ptx.read_text()
    assert binary.symbol.encode() in binary.cubin.read_bytes()
    monkeypatch.setattr(compiler, "_compile", lambda *_: pytest.fail("compiled again"))
    assert compile_kernel(KERNEL, 90).cubin == binary.cubin


@pytest.mark.parametrize("arguments", [[], ["check"], ["warm", "det", "2x2"]])
def test_a_missing_nvrtc_gets_one_line_with_the_remedy(arguments):
    program = """
import runpy, cuda.pathfinder
def fail(name):
    raise cuda.pathfinder.DynamicLibNotFoundError("a list\\nof folders")
cuda.pathfinder.load_nvidia_dynamic_lib = fail
runpy.run_module("cholsolve", run_name="__main__")
"""
    variables = os.environ | {"CHOLSOLVE_DEVICE": "emulator"}
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(r"cholsolve: .*NVRTC.* is missing: .*cuda13 extra.*\n", done.stderr)


def test_a_user_with_no_home_folder(monkeypatch):
    monkeypatch.delenv("CHOLSOLVE_CACHE_DIR")
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 3)
    with pytest.raises(OSError, match=r"no home folder.*set CHOLSOLVE_CACHE_DIR"):
        compile_kernel(KERNEL, 90)


def test_inline_ptx_lives_in_one_header():
    files = compiler.KERNELS.rglob("*.cu*")
    assert [path.name for path in files if re.search(r"\basm\b", path.read_text())] == ["ptx.cuh"]
