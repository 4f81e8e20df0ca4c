"""Turning it on and off, and what outlives that."""

import logging
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cholsolve.jax
from cholsolve.dispatch import log
from cholsolve.dispatch.operation import Operation
from cholsolve.jax import private
from tests import ROOT
from tests.jax.calls import assert_close, compare, is_ours, positive

A = positive(2, 4, 4, dtype="float32")


@pytest.fixture
def ran(monkeypatch):
    """The operations that run."""
    seen, apply = [], Operation.apply
    monkeypatch.setattr(Operation, "apply", lambda *x: seen.append(x[0].name) or apply(*x))
    return seen


def rules():
    return {name: dict(private.PLATFORM_LOWERINGS[name]) for name in ("cpu", "cuda")}


def test_functions_that_were_compiled_before_follow_the_switch(ran):
    before, compiled, seen = rules(), jax.jit(jnp.linalg.cholesky), []
    for change in lambda: None, lambda: cholsolve.jax.enable(cpu=True), cholsolve.jax.disable:
        change()
        for function in compiled, compiled, jax.lax.linalg.cholesky_p.bind:
            function(A).block_until_ready()
        seen.append(len(ran))
    assert seen == [0, 3, 3]
    assert rules() == before


def test_a_call_is_counted_when_it_is_compiled(ran):
    with cholsolve.jax.enable(cpu=True) as record:
        jax.block_until_ready([jnp.linalg.cholesky(A) for _ in range(3)])
    assert (record.taken, len(ran)) == ({"cholesky": 1}, 3)


def test_a_function_compiled_ahead_of_time_keeps_our_kernels(ran):
    with cholsolve.jax.enable(cpu=True):
        compiled = jax.jit(jnp.linalg.cholesky).lower(A).compile()
    assert_close(compiled(A), jnp.linalg.cholesky(A))
    assert ran == ["cholesky_ex"]


def test_nesting():
    with cholsolve.jax.enable():
        assert not is_ours(jnp.linalg.cholesky, A)
        with cholsolve.jax.enable(cpu=True):
            with cholsolve.jax.enable(cpu=True, skip=["cholesky"]):
                assert not is_ours(jnp.linalg.cholesky, A)
            assert is_ours(jnp.linalg.cholesky, A)
        assert not is_ours(jnp.linalg.cholesky, A)


def test_only_and_the_log(caplog):
    log.once.cache_clear()
    with caplog.at_level(logging.DEBUG, "cholsolve"):
        record = compare(jnp.linalg.inv, A, only=["trsm"])
    assert (record.taken, record.left) == ({"trsm": 2}, {"lu": 1})
    assert "lu(float32[2, 4, 4]): left to JAX: excluded by only or skip" in caplog.messages


@pytest.mark.parametrize("shape", ["2, 4, 4", "batch, n, n"])
def test_an_exported_function_is_jaxs_own(shape, ran):
    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), A.dtype)
    with cholsolve.jax.enable(cpu=True) as record:
        exported = jax.export.export(jax.jit(jnp.linalg.cholesky), platforms=["cpu", "cuda"])(like)
        result = exported.call(A)
    assert_close(result, np.linalg.cholesky(A))
    assert (ran, record.taken) == ([], {})
    assert str(record).endswith("exported")


def test_export_is_not_given_what_was_lowered_before():
    compiled = jax.jit(jnp.linalg.cholesky)
    with cholsolve.jax.enable(cpu=True):
        assert "@cholsolve" in compiled.lower(A).as_text()
        assert "@cholsolve" not in jax.export.export(compiled)(A).mlir_module()


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_error_in_a_call_fails_the_program(monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(Operation, "apply", fail)
    cholsolve.jax.enable(cpu=True)
    with pytest.raises(Exception, match=rf"(?s)INTERNAL.*\n{error.__name__}"):
        jnp.linalg.cholesky(A).block_until_ready()


def python(program, **variables):
    variables = os.environ | {"JAX_PLATFORMS": "cpu"} | variables
    command = [sys.executable, "-c", program]
    return subprocess.run(
        command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=120
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("jax.__version_info__ = 0, 13, 0", "supports JAX 0.9 to 0.12, and this is JAX"),
        ("sys.modules['cffi'] = None", "needs cffi: install cholsolve with its jax extra"),
    ],
)
def test_an_unsupported_installation(change, message):
    assert message in python(f"import jax, sys; {change}; import cholsolve.jax").stderr


def test_the_extra_allows_the_supported_releases():
    (major, minor), oldest = private.NEWEST, "{}.{}".format(*private.OLDEST)
    assert f'"jax>={oldest},<{major}.{minor + 1}"' in (ROOT / "pyproject.toml").read_text()


CACHED = """
import jax, numpy as np, cholsolve.jax
record = cholsolve.jax.enable(cpu=True)
jax.config.update("jax_num_cpu_devices", 2)  # This raises if a backend has started.
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append("cache_hits" in event))
factor = np.asarray(jax.numpy.linalg.cholesky(4 * np.eye(4, dtype="f")))
print(factor.trace(), record.taken["cholesky"], sum(hits))
"""


@pytest.mark.slow
def test_the_persistent_cache_serves_another_process(tmp_path):
    variables = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for expected in "8.0 1 0\n", "8.0 1 1\n":
        done = python(CACHED, **variables)
        assert done.stdout == expected, done.stderr


UNFINISHED = """
import jax, numpy as np, cholsolve.jax
cholsolve.jax.enable(cpu=True)
step = lambda _, a: jax.numpy.linalg.cholesky(a @ a.T)
# Without the product, XLA would find the program so small that it would run it at once.
program = jax.jit(lambda a, b: (jax.lax.fori_loop(0, 100, step, a), b @ b))
program(np.eye(4, dtype="f"), np.ones((300, 300), "f"))
"""


@pytest.mark.slow
def test_python_can_exit_while_a_program_runs():
    done = python(UNFINISHED)
    assert (done.returncode, done.stderr) == (0, "")
