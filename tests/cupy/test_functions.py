"""The public functions, the README's example and the command, through the real CuPy."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cholsolve
from cholsolve.__main__ import main
from cholsolve.measure.families import case_for
from tests import ROOT
from tests.support.calls import CALLS
from tests.support.requests import request_of

L, X = [[2, 0], [1, 3]], [1, 1]
PLAIN = [call for call in CALLS if not call.changes]


def prepared(cupy, call):
    """Its operands on the card, and what asserts that results pass its gate."""
    case = case_for(request := request_of(call, (2,), 3, "float64"), np)

    def assert_right(results):
        assert {type(x) for x in results} == {cupy.ndarray}
        assert case.gate(*(x.get() for x in results)) <= 1

    return [*map(cupy.asarray, case.operands[: len(request.shapes)])], assert_right


@pytest.mark.parametrize("call", PLAIN, ids=str)
def test_each_function(cupy, call):
    operands, assert_right = prepared(cupy, call)
    assert_right(call(*operands, check=True))


@pytest.mark.parametrize("call", [x for x in PLAIN if not x.description.synchronizes], ids=str)
def test_each_function_in_a_graph(cupy, capture, call):
    operands, assert_right = prepared(cupy, call)
    call(*operands)
    results, replay = capture(lambda: call(*operands))
    for x in results:
        x.fill(-9)
    replay()
    assert_right(results)


def test_jitter_tries_again_on_the_card(cupy):
    factor, jitter = cholsolve.cholesky_jitter(cupy.ones((2, 2)))
    assert_allclose(factor.get(), [[1, 0], [1, 2e-10**0.5]], rtol=1e-6)
    assert_allclose(jitter.get(), 1e-10)


def test_the_readme_example_on_cupy_arrays(cupy):
    readme = (ROOT / "README.md").read_text()
    program = re.search(r"```python\n(.*?)```", readme, re.S)[1]
    names = {}
    exec(program.replace("import numpy as np", "import cupy as np"), names)
    for name, expected in {"factor": L, "x": X, "dets": [36, 144], "w": [1 + 2j, 1 - 2j]}.items():
        assert_allclose(names[name].get(), expected)


@pytest.mark.parametrize(
    ("name", "logdet"), [("1138_bus", "4240.82118450"), ("mhd1280b", "-7960.33375754")]
)
def test_the_command(gpu, matrices, capsys, name, logdet):
    assert main([str(matrices / f"{name}.mtx")]) == 0
    report = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (report["device"], report["log-determinant"]) == (gpu.name, logdet)
