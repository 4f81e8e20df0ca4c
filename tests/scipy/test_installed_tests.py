"""SciPy's own installed tests, with their names pointed at cholsolve.scipy."""

import subprocess
import sys

import pytest

from tests import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.emulator]

PROGRAM = """
import sys, pytest, scipy.linalg, cholsolve.scipy

for name in "cholesky", "cho_factor", "cho_solve", "solve_triangular":
    setattr(scipy.linalg, name, getattr(cholsolve.scipy, name))
{fault}
tests = "scipy.linalg.tests."
sys.exit(pytest.main([
    *("-q", "-c", "/dev/null", "-p", "no:cacheprovider", "-k", "not banded", "--pyargs"),
    *(tests + "test_decomp_cholesky", tests + "test_basic::TestSolveTriangular"),
]))
"""


def run(fault=""):
    command = [sys.executable, "-c", PROGRAM.format(fault=fault)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_they_pass():
    done = run()
    assert done.returncode == 0, done.stdout + done.stderr


def test_they_reach_our_functions():
    report = run("cholsolve.cholesky = cholsolve.solve_triangular = None").stdout
    for kind in "TestCholesky", "TestOverwrite", "TestChoFactor", "TestSolveTriangular":
        assert any(kind in line for line in report.splitlines() if line.startswith("FAILED"))
