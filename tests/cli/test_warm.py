"""`warm` leaves nothing to compile."""

from dataclasses import replace

import numpy as np
import pytest

import cholsolve
from cholsolve.cli import warm
from cholsolve.emulator.device import Emulator
from cholsolve.emulator.library import EmulatorError, interpreter
from cholsolve.launches.catalog import kernels_of
from cholsolve.measure.request import Request
from cholsolve.runtime import compiler
from cholsolve.runtime.compiler import Kernel
from cholsolve.tuning import measured
from cholsolve.tuning.estimated import estimated_rows
from tests.support.devices import get, put

pytestmark = [pytest.mark.emulator, pytest.mark.usefixtures("restart")]


@pytest.fixture
def asked(monkeypatch):
    """The kernels that the command asks for. None is compiled."""

    def precompile(kernels, sm, meanwhile):
        meanwhile()
        asked.extend(kernels)
        return {}

    asked = []
    monkeypatch.setattr(warm, "precompile", precompile)
    return asked


def test_a_call_then_compiles_nothing(command, monkeypatch, tmp_path):
    interpreter()
    monkeypatch.setenv("CHOLSOLVE_CACHE_DIR", str(tmp_path / "cache"))
    for counts in "1 compiled now, and 0", "0 compiled now, and 1":
        said = f"Kernels for sm_86: {counts} already in {tmp_path / 'cache'}\n"
        assert command("warm cho_logdet 2x2 --sm 86") == (0, said, "")
    monkeypatch.setattr(compiler, "_compile", None)
    assert get(cholsolve.cho_logdet(put(Emulator(86), np.eye(2)))) == 0


def test_with_no_call_it_takes_every_kernel_and_those_of_tuned_cards(command, asked):
    row = next(estimated_rows(86))
    tuned = replace(row, config=replace(row.config, warps=2))
    measured.write_rows(measured.user_path_for(86, "NVIDIA A10"), "NVIDIA A10", [tuned])
    assert command("warm --sm 86")[0] == 0
    wanted = {*kernels_of([*estimated_rows(86), tuned]), Kernel("scalar_probe", ("float32",))}
    assert wanted <= set(asked)


def test_a_call_that_reads_results_gets_what_may_follow():
    kernels = warm.needed(Request("cholesky_jitter", ((3, 3),), "float32", {}), Emulator())
    assert Kernel("jitter_gather", ("float32",)) in kernels
    assert not any("complex64" in kernel.arguments for kernel in kernels)


def test_a_cache_for_a_card_needs_no_cpp_compiler(command, asked, monkeypatch):
    def absent():
        raise EmulatorError("'c++' was not found")

    monkeypatch.setattr(warm, "interpreter", absent)
    status, _, error = command("warm det 3x3 --sm 90")
    assert (status, len(asked)) == (0, 1)
    assert error == "cholsolve: this cache will serve only a GPU: 'c++' was not found\n"


def test_a_cache_that_cannot_be_written_gets_one_line(command, monkeypatch, tmp_path):
    interpreter()
    (tmp_path / "file").touch()
    monkeypatch.setenv("CHOLSOLVE_CACHE_DIR", str(tmp_path / "file/cache"))
    status, output, error = command("warm cho_logdet 2x2 --sm 90")
    assert (status, output, error.count("\n"), "CHOLSOLVE_CACHE_DIR" in error) == (1, "", 1, True)
