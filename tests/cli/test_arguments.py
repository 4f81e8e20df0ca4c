"""What the commands accept, and what they say of the rest."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from cholsolve.cli import explain
from cholsolve.cli.arguments import request_from
from cholsolve.cli.main import COMMANDS, main
from cholsolve.dispatch import placement
from cholsolve.emulator.device import Emulator
from tests import ROOT

pytestmark = pytest.mark.emulator

BAD_CALLS = {
    "chol 3x3": "use cho_inverse, cho_logdet",
    "--dtype float32": "give a function and its shapes",
    "cholesky": "a shape for a (...xnxn), but got 0",
    "lu_solve 3x3 3x1": "lu (...xnxn), piv (...xn) and b (...xnxk), but got 2",
    "cholesky 3,3": "joined by x, such as 4096x32x32, not '3,3'",
    "cholesky 3x4": "must be square",
    "cholesky 3": "at least two dimensions",
    "cholesky 99999999999x99999999x3x3": "2^48 elements",
    "solve 3x3 4": "b needs 3 entries",
    "solve 2x3x3 5x3x1": "do not broadcast",
    "cholesky 3x3 --dtype half": "float32, float64, complex64 or complex128, not 'half'",
    "cholesky 3x3 --option lower=1": "NAME is upper or check",
    "cholesky 3x3 --option upper": "NAME=VALUE",
    "cholesky 3x3 --option upper=maybe": "True or False",
    "det 3x3 --option upper=1": "det takes no options",
    "solve 3x3 3 --option assume_a=sym": "'gen' or 'pos'",
    "solve_triangular 3x3 3": "needs --option upper=true or false",
    "gemm 3x3 3x3 --option alpha=two": "alpha takes a number",
    "cholesky_jitter 3x3 --option start=-1": "positive, finite number",
    "cholesky 3x3 --size 4": "usage: python -m cholsolve",
}


@pytest.mark.parametrize("call", BAD_CALLS)
def test_a_bad_call_gets_one_line_that_says_what_is_accepted(command, call):
    """With or without a GPU."""
    for name in "explain", "warm", "bench", "tune":
        status, output, error = command(f"{name} {call}")
        assert (status, output, error.count("\n")) == (2, "", 1)
        assert BAD_CALLS[call] in error


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("explain", "give a function"),
        ("explain cholesky 3x3 --sm 60", "from 75 up"),
        ("warm --sm 9.0", "such as 90"),
        ("check cholesky", "usage: python -m cholsolve check"),
        ("explian cholesky 3x3", "check | bench | tune | warm | explain"),
        ("chek", "the commands are check, bench"),
        ("bench cholesky 0x3x3", "nothing to time"),
        ("bench solve 3x3 5x3x1", "give each array the same batch"),
    ],
)
def test_other_mistakes(command, line, said):
    status, output, error = command(line)
    assert (bool(status), output, error.count("\n")) == (True, "", 1)
    assert said in error


@pytest.mark.parametrize("line", ["bench", "tune", "bench det 3x3", "tune det 3x3"])
def test_without_a_gpu_it_says_so_and_writes_nothing(command, restart, monkeypatch, tmp_path, line):
    monkeypatch.setattr(placement, "why_no_gpu", lambda: "no driver")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="no GPU to measure: no driver"):
        command(line)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_has_an_example_that_is_accepted(capsys, monkeypatch, name):
    examples = set()
    for line in ["--help"], [name, "--help"]:
        with pytest.raises(SystemExit, match="0"):
            main(line)
        examples |= {
            *re.findall(rf"^ +python -m cholsolve {name}(.*)", capsys.readouterr().out, re.M)
        }
    (example,) = examples
    parsed = []
    monkeypatch.setattr(COMMANDS[name], "run", parsed.append)
    main([name, *example.split()])
    (given,) = parsed
    assert name in ("check", "run") or request_from(given).plan(Emulator()).kernels()


def test_a_file_with_the_name_of_a_command_needs_its_folder(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open("explain", "wb") as file:
        np.save(file, np.diag([4.0, 9]))
    assert f"{np.log(36):.8f}" in command("./explain")[1]
    assert "give a function" in command("explain")[2]


def test_an_interrupt_and_a_closed_pipe_leave_no_traceback(command, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "cholsolve", "explain", "cholesky", "0x3x3"]
    done = subprocess.run(line, cwd=ROOT, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")

    def interrupt(planner):
        raise KeyboardInterrupt

    monkeypatch.setattr(explain, "describe", interrupt)
    assert command("explain det 3x3") == (130, "", "cholsolve: interrupted\n")
