"""Whole programs: the example, which uses tinygp, and a script that knows nothing of cholsolve."""

import importlib.util
import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

import cholsolve.jax
from tests import ROOT
from tests.jax.calls import assert_close

EXAMPLE = (ROOT / "examples/tinygp_fit.py").read_text()
PLAIN = re.sub(r"^(import )?cholsolve.*", "", EXAMPLE, flags=re.M)
pytestmark = pytest.mark.slow


def test_the_example_reaches_the_fit_that_jax_reaches(request):
    request.addfinalizer(lambda: jax.config.update("jax_enable_x64", False))
    exec(PLAIN, theirs := {})
    with cholsolve.jax.enable(cpu=True, only=[]) as record:  # The example's own call decides.
        exec(EXAMPLE, ours := {})
    assert (set(record.taken), record.left) == ({"cholesky", "trsm"}, {})
    assert_close(
        *([names[x] for x in ("parameters", "losses", "mean")] for names in (ours, theirs))
    )
    assert ours["losses"][-1] < ours["losses"][0] - 0.5
    assert np.exp(ours["parameters"][2]) == pytest.approx(0.2, rel=0.3)
    assert abs(ours["mean"] - np.sin(ours["grid"])).max() < 0.4


def run(folder, script, *options, **variables):
    (folder / "script.py").write_text(script)
    command = [sys.executable, "-m", "cholsolve", "run", *options, folder / "script.py"]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_run_command(tmp_path):
    script = "import jax.numpy as jnp\nprint(jnp.linalg.cholesky(4 * jnp.eye(4))[3, 3])"
    done = run(tmp_path, script, "--cpu", JAX_PLATFORMS="cpu")
    assert done.stdout == "2.0\n"
    assert done.stderr.splitlines()[-1].split() == ["cholesky", "1", "0"]


def test_the_example_on_jaxs_cuda_platform(gpu, standin, tmp_path):
    if standin or not any(importlib.util.find_spec(f"jax_cuda{x}_plugin") for x in (12, 13)):
        pytest.skip("needs JAX's CUDA plugin")
    done = run(tmp_path, PLAIN, JAX_PLATFORMS="cuda", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    assert re.search(r"^cholesky +[1-9]\d* +0\ntrsm +[1-9]\d* +0$", done.stderr, re.M)
    assert re.search(r"noise: 0.(19|20|21) .*\nlargest error of the mean: 0.0", done.stdout)
