"""Which calls `enable()` reaches, which it leaves, and that `disable()` leaves no trace."""

import inspect
import logging
import os
import pickle
import pkgutil
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from tests import ROOT
from tests.cupy.enable.test_results import find, placed
from tests.test_docs import PROGRAMS, run

A = np.array([[4.0, 2], [2, 10]])


def test_every_function_keeps_its_signature_and_help_and_comes_back_as_it_was(enable):
    from cholsolve.cupy import disable
    from cholsolve.cupy.replacements import REPLACEMENTS

    def described(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    def seen_by_users():
        return [(described(f), f.__doc__, inspect.getsource(f), pickle.dumps(f)) for f in functions]

    def state():
        return [(f.__code__, f.__kwdefaults__, dict(vars(f))) for f in functions]

    functions = [*map(pkgutil.resolve_name, REPLACEMENTS)]
    assert [*map(described, functions)] == [described(x.function) for x in REPLACEMENTS.values()]
    before = seen_by_users(), state()
    enable(), enable()
    assert seen_by_users() == before[0]
    assert all(now != then for now, then in zip(state(), before[1], strict=True))
    disable()
    assert state() == before[1]


def test_the_program_in_the_docs():
    assert [run(code) for page, code in PROGRAMS if page == "docs/cupy.md"] == [1]


def test_every_name_follows_whenever_it_was_imported(cupy, vendor, enable):
    from cupy.linalg import cholesky as before

    a = cupy.asarray(A)
    with enable() as seen, ThreadPoolExecutor() as pool:
        from cupy.linalg._decomposition import cholesky as during

        factors = [before(a), during(a=a), np.linalg.cholesky(a), pool.submit(before, a).result()]
    assert vendor == []
    for factor in *factors, before(a), during(a):
        assert factor.tolist() == [[2, 0], [1, 3]]
    assert seen.taken == {"cholesky": 4}


def test_what_cupy_builds_on_them(cupy, vendor, enable):
    from cupyx.scipy.signal import savgol_coeffs

    a, x = cupy.asarray(A), cupy.arange(4.0)
    s, inverse = scipy.linalg.svdvals(A), np.linalg.inv(A)
    for family, call, expected in [
        ("svd", lambda: cupy.linalg.matrix_rank(a), 2),
        ("svd", lambda: cupy.linalg.norm(a, "nuc"), s.sum()),
        ("svd", lambda: cupy.linalg.cond(a), s[0] / s[1]),
        ("svd", lambda: cupy.linalg.pinv(a, cupy.asarray(0.1)), inverse),
        ("svd", lambda: cupy.polyfit(x, x**3 + 1, 3), [1, 0, 0, 1]),
        ("svd", lambda: savgol_coeffs(5, 2), np.array([-3, 12, 17, 12, -3]) / 35),
        ("lu", lambda: cupy.linalg.matrix_power(a, -1), inverse),
        ("lu", lambda: cupy.linalg.tensorinv(a, 1), inverse),
        ("lu", lambda: cupy.linalg.tensorsolve(a, a[0]), [1, 0]),
        ("eigh", lambda: cupy.roots(cupy.asarray([1.0, 0, -1])), [-1, 1]),
    ]:
        with enable() as seen:
            assert_allclose(call().get(), expected, atol=1e-12)
        assert (seen.taken, seen.left, vendor) == ({family: 1}, {}, [])


def test_only_skip_the_table_and_the_log(cupy, vendor, enable, caplog):
    a = cupy.asarray(A)
    with enable(only=["lu", "qr"], skip=["lu"]) as outer, caplog.at_level(logging.DEBUG):
        assert cupy.linalg.solve(a, a[0]).tolist() == [1, 0]  # Which calls gesv.
        with enable() as inner:
            cupy.linalg.inv(a)
            assert cupy.linalg.qr(a[:0], "r").shape == (0, 2)
        cupy.linalg.qr(a)
    assert (inner.taken, inner.left) == ({"lu": 1}, {"qr": 1})
    assert str(outer).splitlines() == [
        "CuPy          taken     left  why left",
        "lu                1        1  excluded by only or skip",
        "qr                1        1  empty",
    ]
    record = "cupy.linalg.solve(float64[2, 2], float64[2]): left to CuPy: excluded by only or skip"
    assert record in caplog.messages


def test_sizes_past_our_kernels_are_left(cupy, vendor, enable, hand_off_above):
    a, seen = cupy.asarray(A), enable()
    hand_off_above(1, "eigh", "eig", "svd")
    values = cupy.linalg.eigvalsh(a), cupy.linalg.eigvals(a), cupy.linalg.svd(a)[1]
    for found in *values, cupy.linalg.lstsq(a, a)[3]:
        assert_allclose(np.sort(found.get()), np.linalg.eigvalsh(A))
    assert (seen.taken, seen.left) == ({}, {"eigh": 1, "eig": 1, "svd": 2})
    assert str(seen).count("larger than our kernels take") == 3


def test_the_benchmarks_routes_stay_cupys(cupy, enable, monkeypatch):
    from cholsolve.measure import measurement

    def first_step(*_):
        cupy.linalg.cholesky(cupy.empty((0, 0)))
        raise InterruptedError

    monkeypatch.setattr(measurement, "case_for", first_step)
    seen, machine = enable(), type("Machine", (), {"xp": cupy})
    with pytest.raises(InterruptedError):
        measurement.measure_problem(machine, measurement.Problem("cholesky", "float32", 1, 2), None)
    assert (seen.taken, seen.left) == ({}, {})


BATCH, NAN = np.stack([A, A]), np.full((2, 2), np.nan)
PIVOTS = np.arange(2, dtype="int32")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("cholesky", ([[1.0]],)),
        ("cholesky", (A[0],)),
        ("cholesky", (A[:1],)),
        ("cholesky", (A.astype("float16"),)),
        ("cholesky", (A, True)),
        ("eigvals", (A.astype("float16"),)),
        ("eigh", (A, "l")),
        ("qr", (A, "full")),
        ("solve", (BATCH, A[None])),
        ("solve", (A, np.ones(3))),
        ("solve", (A,)),
        ("lstsq", (BATCH, A)),
        ("invh", (BATCH,)),
        ("gesv", (A, A)),
        ("gels", (A, A.astype("float32"))),
        ("solve_triangular", (BATCH, A[None])),
        ("solve_triangular", (A, NAN, 0, False, False, False, True)),
        ("lu_factor", (NAN,)),
        ("lu_factor", (A.astype("int32"),)),
        ("lu_solve", ((A, PIVOTS), A, "T")),
        ("lu_solve", ((A, PIVOTS), NAN)),
    ],
)
def test_an_error_is_cupys_own(cupy, vendor, enable, name, arguments):
    with pytest.raises((ValueError, TypeError, NotImplementedError)) as expected:
        find(name)(*placed(cupy, arguments))
    seen = enable()
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        find(name)(*placed(cupy, arguments))
    assert (seen.taken.total(), seen.left.total()) == (0, 1)


def test_lu_that_is_not_square_is_left(cupy, vendor, enable):
    seen = enable()
    assert find("lu_factor")(cupy.asarray(A[:, :1]))[0].tolist() == [[4], [0.5]]
    assert "not square" in str(seen)


@pytest.mark.parametrize(
    "imports",
    [
        "import cupy\nfrom cupyx.lapack import posv",
        "from cupyx.scipy.linalg import lu\nfrom cupyx.lapack import posv\nimport cupy",
        "import cholsolve; cholsolve.det([[1]])\nimport cupy\nfrom cupyx.lapack import posv",
    ],
    ids=["cupy", "cupyx", "cholsolve"],
)
def test_the_run_command(tmp_path, standin, imports):
    """The stand-in imports CuPy, so here that is put off until the script does."""
    script = f"{imports}\na = cupy.asarray({A.tolist()})\n"
    script += "print(cupy.linalg.cholesky(a).tolist(), posv(a, a[0]).tolist())"
    (tmp_path / "script.py").write_text(script)
    module = "tests.support.standin" if standin else "cholsolve"
    command = [sys.executable, "-m", module, "run", "script.py"]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.stdout == "[[2.0, 0.0], [1.0, 3.0]] [1.0, 0.0]\n", done.stderr
    table = ["CuPy          taken     left  why left", "cholesky          2        0"]
    assert done.stderr.splitlines()[-2:] == table
