"""`check`, on parts of its suite. tests/test_install.py runs the whole."""

import math
import re
import shutil

import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.launches.catalog import kernels_of
from cholsolve.measure.check import suite
from cholsolve.tuning.active import default_table

pytestmark = pytest.mark.emulator


@pytest.fixture
def check(command, monkeypatch):
    def check(checks, device=None):
        monkeypatch.setattr(suite, "checks_for", lambda device: checks)
        monkeypatch.setattr("cholsolve.cli.check.host_device", lambda: device or Emulator())
        status, output, _ = command("check")
        return status, [" ".join(line.split()) for line in output.splitlines()]

    return check


@pytest.mark.parametrize("sm", [75, 90])
def test_it_plans_every_instantiation_and_every_engine(sm):
    device, rows = Emulator(sm), default_table(sm).rows
    checks = suite.checks_for(device)
    missed = {*kernels_of(rows)} - {*suite.kernels_for(checks, device)}
    after_a_read = {"jitter_amount", "jitter_gather", "jitter_scatter", "move_matrices"}
    assert {kernel.name for kernel in missed} <= after_a_read
    for row in rows:
        for engine in {getattr(config, "engine", "") for config in row.candidates()}:
            assert any(c.dtype == row.dtype and engine in c.name for c in checks), (row, engine)


def test_the_report_of_a_sound_device(check):
    errors = {"float32": 0.25, "complex64": 1}
    status, lines = check([suite.Check("lu", d, "a", lambda _, e=e: e) for d, e in errors.items()])
    assert status == 0
    assert [line.split()[0] for line in lines[:8]] == [
        *("cholsolve", "device", "driver", "NVRTC", "Python", "packages", "tuning", "settings")
    ]
    assert "lu 1 ok (0.25) - 1 ok (1.00) -" in lines
    assert lines[-1].startswith("All 2 checks passed")


@pytest.mark.parametrize("error", [1.01, math.nan, math.inf])
def test_a_miss_names_its_family_and_dtype(check, error):
    status, lines = check([suite.Check("qr", "float64", "a tall one", lambda _: error)])
    assert (status, lines[-1].split(" (")[0]) == (1, "FAILED: qr float64")
    assert lines[-2].startswith("qr float64, a tall one: ")


@pytest.mark.parametrize("sticky", [False, True])
def test_after_a_fault_it_goes_on_if_the_device_does(check, monkeypatch, sticky):
    def fault(device):
        if sticky and isinstance(device, Emulator):
            monkeypatch.setattr(device, "upload", None)
        raise RuntimeError("illegal address")

    checks = (
        suite.Check("lu", "float32", "a", fault),
        suite.Check("qr", "float32", "b", lambda _: 0),
    )
    status, lines = check(checks)
    assert (status, "lu float32, a: RuntimeError: illegal address" in lines) == (1, True)
    assert ("qr not run - - -" if sticky else "qr 1 ok (0.00) - - -") in lines


def plant(path, sound, faulty):
    assert path.read_text().count(sound) == 1
    path.write_text(path.read_text().replace(sound, faulty))


def float32_checks(named):
    return [c for c in suite.checks_for(Emulator()) if c.dtype == "float32" and named in c.name]


def test_lu_is_not_shown_as_a_near_miss(check):
    _, lines = check(float32_checks("LuPanel(rows=64,"))
    assert re.fullmatch(r"lu 2 ok \(0\.[0-2]\d\) - - -", lines[10])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sound", "faulty"),
    [
        ("winner = key % kMostBlocks;", "winner = this->own;"),
        ("block < blocks && better", "block < min(blocks, 2) && better"),
    ],
    ids=["each block keeps its own pivot row", "the third block's offer is ignored"],
)
def test_a_fault_in_the_exchange_of_lu_resident_is_found(check, kernel_folder, sound, faulty):
    """Neither changes what a lone block does."""
    plant(kernel_folder / "lu/lu_resident.cu", sound, faulty)
    status, lines = check(float32_checks("LuResident"))
    assert (status, lines[-1].split(" (")[0]) == (1, "FAILED: lu float32")
    assert "lu FAILED 1/3 - - -" in lines


@pytest.mark.slow
def test_a_fault_in_the_main_loop_of_gemm_fp16_is_found(check, kernel_folder):
    """The loop takes the second half of each stage from the next one. The header is changed for
    this kernel alone."""
    header = shutil.copy(kernel_folder / "core/product.cuh", kernel_folder / "gemm/faulty.cuh")
    plant(header, "half ? next_slot() : slot", "next_slot()")
    plant(kernel_folder / "gemm/gemm_fp16.cu", "core/product.cuh", "gemm/faulty.cuh")
    status, lines = check(float32_checks("fp16_updates=True")[:1])
    assert (status, lines[-1].split(" (")[0]) == (1, "FAILED: cholesky float32")
    assert re.search("(wrong results|times the allowed error)$", lines[-2])


@pytest.mark.slow
def test_two_swapped_operands_of_the_tf32_mma_are_found(check, kernel_folder):
    """A changed header compiles everything again, so this takes one product of each precision."""
    sound = '"r"(__float_as_uint(a1)), "r"(__float_as_uint(a2))'
    plant(kernel_folder / "core/ptx.cuh", sound, ", ".join(sound.split(", ")[::-1]))
    every = suite.checks_for(Emulator())
    checks = [c for c in every if "mma" in c.name]
    for dtype, engine in ("float32", "tf32"), ("float64", "fp64"):
        checks.append(next(c for c in every if c[:2] == ("gemm", dtype) and engine in c.name))
    status, lines = check(checks)
    assert (status, lines[-1].split(" (")[0]) == (1, "FAILED: primitives float32, gemm float32")
