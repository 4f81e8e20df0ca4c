"""Calls at the awkward moments of a process: its start, a fork, Ctrl-C and its exit."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import pytest

from cholsolve.emulator.library import interpreter
from cholsolve.runtime.threads import map_in_threads, once

pytestmark = pytest.mark.emulator

# Many minutes of work in one launch. `started` is set once that launch is under way.
LONG_CALL = """
import os, signal, threading, time, warnings, numpy as np, cholsolve
from cholsolve.emulator import device
warnings.simplefilter("ignore", DeprecationWarning)
started, run = threading.Event(), device.Function._run
def announced(*arguments):
    started.set()
    run(*arguments)
device.Function._run = announced
def long_call():
    a = np.ones((4096, 4096), "complex128")
    cholsolve.gemm(a, a)
"""


def python(*parts, **variables):
    command = [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))]
    variables = os.environ | {"CHOLSOLVE_DEVICE": "emulator"} | variables
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=variables, stdout=pipe, stderr=pipe, text=True, process_group=0
    ) as process:
        try:
            output, errors = process.communicate(timeout=200)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert (process.returncode, errors) == (0, "")
    return output


def test_threads_that_arrive_together_share_one_object():
    made = []

    @once
    def make(key):
        time.sleep(0.05)
        made.append(key)
        return object()

    found = []
    threads = [threading.Thread(target=lambda: found.append(make(0))) for _ in range(8)]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    assert (made, found) == ([0], [make(0)] * 8)


def test_a_helper_threads_exception_reaches_the_caller():
    assert map_in_threads(lambda x: 6 // x, [1, 2, 3]) == [6, 3, 2]
    for items in [0, 1, 2], [1, 0, 2], [1, 2, 0]:
        with pytest.raises(ZeroDivisionError):
            map_in_threads(lambda x: 6 // x, items)


@pytest.mark.parametrize("first", ["", "import cholsolve"])
@pytest.mark.parametrize(
    "later",
    [
        "atexit.register(call)",
        "threading.Thread(target=lambda: (threading.main_thread().join(), call())).start()",
    ],
)
def test_a_call_after_the_main_thread_has_ended(first, later):
    program = """
        import atexit, threading, numpy as np
        def call():
            import cholsolve
            print(cholsolve.solve_triangular(2 * np.eye(2), [2, 4], upper=False))
    """
    assert python(first, program, later) == "[1. 2.]\n"


FORK = """
    if not os.fork():
        print(cholsolve.cholesky([[4]]), flush=True)
        os._exit(0)
    os._exit(os.wait()[1])
"""


def test_a_child_forked_during_a_launch():
    start = "threading.Thread(target=long_call).start(); started.wait()"
    assert python(LONG_CALL, start, FORK) == "[[2.]]\n"


def test_a_fork_waits_for_the_compiler(tmp_path):
    program = """
        import os, threading, time, warnings
        from cholsolve.runtime import compiler
        warnings.simplefilter("ignore", DeprecationWarning)
        inside, fetch = threading.Event(), compiler._fetch
        def slow(*arguments):
            inside.set(), time.sleep(0.1), inside.clear()
            return fetch(*arguments)
        compiler._fetch = slow
        kernel = compiler.Kernel("clear")
        threading.Thread(target=compiler.compile_kernel, args=(kernel, 90)).start()
        inside.wait()
        if not os.fork():
            print(inside.is_set(), compiler.compile_kernel(kernel, 80).threads, flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(program, CHOLSOLVE_CACHE_DIR=str(tmp_path)) == "False 256\n"


def test_ctrl_c_stops_a_launch_and_later_calls_work():
    program = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt():
            started.wait(), time.sleep(0.3), os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            long_call()
        except KeyboardInterrupt:
            print(cholsolve.cholesky([[4]]))
    """
    assert python(LONG_CALL, program) == "[[2.]]\n"


def test_the_emulator_runs_when_the_cache_cannot_be_written(tmp_path):
    (cache := tmp_path / "cache").write_text("a file in the way")
    program = f"""
        import pathlib, cholsolve
        from cholsolve.emulator import library
        library._build = lambda _: [pathlib.Path({interpreter()._name!r}).read_bytes()]
        print(cholsolve.cho_logdet([[1.0]]))
    """
    assert python(program, CHOLSOLVE_CACHE_DIR=str(cache), PYTHONWARNINGS="ignore") == "0.0\n"
