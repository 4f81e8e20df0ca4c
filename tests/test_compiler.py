"""The compile path and its disk cache."""

import re

import pytest

from cholsolve.runtime import compiler
from cholsolve.runtime.compiler import CompileError, Kernel, compile_kernel, target_for

KERNEL = Kernel("find_pivot", ("float32",))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHOLSOLVE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("sm", [75, 120])
def test_what_a_binary_knows(sm):
    binary = compile_kernel(KERNEL, sm)
    assert (binary.parameters, binary.threads, binary.shared_bytes) == ([88, 8, 4, 4], 256, 0)
    assert 0 < binary.registers < 64
    assert binary.symbol.encode() in binary.cubin.read_bytes()
    assert f".target sm_{sm}" in binary.ptx.read_text()
    assert ".ftz" not in binary.ptx.read_text()


def test_a_kernel_declares_its_tasks_and_workspace():
    assert (compile_kernel(KERNEL, 90).tasks, compile_kernel(KERNEL, 90).workspace) == (
        [256, 1, 1],
        [],
    )
    assert compile_kernel(Kernel("copy", ("float32",)), 90).tasks == [256, 8, 1]
    assert compile_kernel(Kernel("clear"), 90).workspace == [8, 4]


def test_the_second_use_comes_from_disk(monkeypatch):
    first = compile_kernel(KERNEL, 90)
    monkeypatch.setattr(compiler, "_compile", lambda *_: pytest.fail("compiled again"))
    assert compile_kernel(KERNEL, 90) == first


def test_any_file_of_the_cache_can_be_deleted():
    binary = compile_kernel(KERNEL, 90)
    binary.cubin.unlink()
    assert compile_kernel(KERNEL, 90).cubin.exists()


def test_everything_that_matters_is_in_the_key(kernel_folder, monkeypatch):
    stems = [compile_kernel(KERNEL, 90).stem, compile_kernel(KERNEL, 80).stem]
    stems.append(compile_kernel(Kernel("find_pivot", ("float64",)), 90).stem)
    for name in "util/find_pivot.cu", "core/scalar.cuh":
        with (kernel_folder / name).open("a") as file:
            file.write("// edited\n")
        stems.append(compile_kernel(KERNEL, 90).stem)
    monkeypatch.setattr(compiler, "nvrtc_version", lambda: (99, 0))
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
    with pytest.raises(OSError, match="set CHOLSOLVE_CACHE_DIR"):
        compile_kernel(KERNEL, 90)


def test_inline_ptx_lives_in_one_header():
    files = compiler.KERNELS.rglob("*.cu*")
    assert [path.name for path in files if re.search(r"\basm\b", path.read_text())] == ["ptx.cuh"]
