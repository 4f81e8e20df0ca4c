"""`check`, on parts of its suite. tests/test_install.py runs the whole."""

import math

import pytest

from cholsolve.emulator.device import Emulator
from cholsolve.launches.catalog import kernels_of
from cholsolve.measure.check import suite
from cholsolve.runtime.compiler import Kernel
from cholsolve.tuning.active import default_table
from cholsolve.tuning.candidates import candidates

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
def test_it_reaches_every_kernel_in_every_dtype_and_every_engine(sm):
    def kind(kernel: Kernel):
        return kernel.name, kernel.arguments[:1]

    device, rows = Emulator(sm), default_table(sm).rows
    checks = suite.checks_for(device)
    missed = {*map(kind, kernels_of(rows))} - {*map(kind, suite.kernels_for(checks, device))}
    after_a_read = {"jitter_amount", "jitter_gather", "jitter_scatter", "move_matrices"}
    # One narrows pivots of another dtype. The other is not needed: such rows are always aligned.
    left_out = {("convert", ("int32",)), ("pad", ("complex128",))}
    assert {each for each in missed if each[0] not in after_a_read} <= left_out
    for row in rows:
        for engine in {getattr(config, "engine", "") for config in candidates(row)}:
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


@pytest.mark.slow
def test_two_swapped_operands_of_the_tf32_mma_are_found(check, kernel_folder):
    """A changed header compiles everything again, so this takes one product of each precision."""
    header, sound = (
        kernel_folder / "core/ptx.cuh",
        '"r"(__float_as_uint(a1)), "r"(__float_as_uint(a2))',
    )
    assert header.read_text().count(sound) == 1
    header.write_text(header.read_text().replace(sound, ", ".join(sound.split(", ")[::-1])))
    every = suite.checks_for(Emulator())
    checks = [c for c in every if "mma" in c.name]
    for dtype, engine in ("float32", "tf32"), ("float64", "fp64"):
        checks.append(next(c for c in every if c[:2] == ("gemm", dtype) and engine in c.name))
    status, lines = check(checks)
    assert (status, lines[-1].split(" (")[0]) == (1, "FAILED: primitives float32, gemm float32")
