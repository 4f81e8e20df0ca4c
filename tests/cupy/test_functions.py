"""The public functions, the README's example and the command, through the real CuPy."""

import inspect
import re
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cholsolve
from cholsolve.__main__ import main
from tests import ROOT
from tests.support.gradients import members

A, L = np.array([[4.0, 2], [2, 10]]), np.array([[2.0, 0], [1, 3]])
INVERSE, B, X = np.array([[10, -2], [-2, 4]]) / 36, np.array([6.0, 12]), [1, 1]
LU, PIV, COLUMN = np.array([[4, 2], [0.5, 9]]), np.array([0, 1]), np.array([[3.0], [4]])
H, TAU, Q = np.array([[-5], [0.5]]), np.array([1.6]), [[-0.6], [-0.8]]
DIAGONAL = np.diag([2.0, 3])

# Each function's inputs and results.
CALLS = {
    "cholesky": ([A], [L]),
    "cholesky_ex": ([A], [L, 0]),
    "cholesky_jitter": ([np.ones((2, 2))], [[[1, 0], [1, 2e-10**0.5]], 1e-10]),
    "cholesky_pivoted": ([np.array([[1.0, 3], [3, 9]])], [[[1, 0], [3, 0]], [1, 0], 1]),
    "solve_refined": ([A, B], [X, 0]),
    "sqrtmh": ([DIAGONAL**2], [DIAGONAL]),
    "logmh": ([DIAGONAL], [np.diag(np.log([2, 3]))]),
    "expmh": ([DIAGONAL], [np.diag(np.exp([2, 3]))]),
    "powmh": ([A], [INVERSE]),
    "cho_solve": ([L, B], [X]),
    "cho_inverse": ([L], [INVERSE]),
    "cho_logdet": ([L], [np.log(36)]),
    "cho_update": ([L, np.array([0.0, 4])], [[[2, 0], [1, 5]]]),
    "solve": ([A, B], [X]),
    "solve_ex": ([A, B], [X, 0]),
    "inv": ([A], [INVERSE]),
    "solve_triangular": ([L, np.array([2.0, 4])], [X]),
    "inv_triangular": ([L], [np.array([[3, 0], [-1, 2]]) / 6]),
    "gemm": ([L, L.T], [A]),
    "lu_factor": ([A], [LU, PIV]),
    "lu_solve": ([LU, PIV, B], [X]),
    "slogdet": ([A], [1, np.log(36)]),
    "det": ([A], [36]),
    "qr": ([COLUMN], [Q, [[-5]]]),
    "geqrf": ([COLUMN], [H, TAU]),
    "orgqr": ([H, TAU], [Q]),
    "eigh": ([DIAGONAL], [[2, 3], np.eye(2)]),
    "eigvalsh": ([A], [[7 - 13**0.5, 7 + 13**0.5]]),
    "eig": ([DIAGONAL], [[2, 3], np.eye(2)]),
    "eigvals": ([np.array([[1.0, -2], [2, 1]])], [[1 + 2j, 1 - 2j]]),
    "svd": ([DIAGONAL], [np.eye(2)[::-1], [3, 2], np.eye(2)[::-1]]),
    "svdvals": ([COLUMN], [[5]]),
    "pinv": ([A], [INVERSE]),
    "matrix_rank": ([np.ones((2, 2))], [1]),
    "lstsq": ([COLUMN, np.array([7.0, 1])], [[1], [25], 1, [5]]),
}


def bound(cupy, name, **options):
    function, inputs = getattr(cholsolve, name), [*map(cupy.asarray, CALLS[name][0])]
    parameters = inspect.signature(function).parameters
    options = {k: v for k, v in (options | {"upper": False, "p": -1}).items() if k in parameters}
    inputs = [inputs[:2], inputs[2]] if name == "lu_solve" else inputs
    return partial(function, *inputs, **options)


def assert_right(cupy, name, result):
    for member, expected in zip(members(result), CALLS[name][1], strict=True):
        assert type(member) is cupy.ndarray
        assert_allclose(member.get(), expected, rtol=1e-6)


FUNCTIONS = [name for name, _ in inspect.getmembers(cholsolve, inspect.isfunction)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function(cupy, name):
    assert_right(cupy, name, bound(cupy, name)())


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - {"cholesky_jitter", "solve_refined"}))
def test_each_function_in_a_graph(cupy, capture, name):
    (call := bound(cupy, name, check=False))()
    result, replay = capture(call)
    for member in members(result):
        member.fill(-9)
    replay()
    assert_right(cupy, name, result)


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
