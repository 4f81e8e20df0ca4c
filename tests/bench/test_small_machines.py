"""`make gpu` and its tests on a machine with few cores, little memory or few packages."""

import re
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from bench import capacity, gpu_run
from tests import ROOT, lacking

pytestmark = pytest.mark.emulator

GIB = 2**30


@pytest.mark.parametrize(
    ("cores", "host", "card", "quotas", "expected"),
    [
        (16, 120, 78, {}, 16),
        (16, 120, 7.5, {}, 3),
        (2, 11, 15, {"cpu.max": "max 100000", "memory.max": "max"}, 2),
        (16, 13, 24, {}, 4),
        (96, 900, 78, {"cpu.max": "150000 100000"}, 2),
        (96, 900, 78, {"memory.max": 10 * GIB}, 3),
        (2, 1, 1, {}, 1),
    ],
)
def test_cores_and_both_memories_bound_the_processes(
    monkeypatch, tmp_path, cores, host, card, quotas, expected
):
    meminfo = f"MemTotal: 999999999999 kB\nMemAvailable:    {host * 2**20} kB"
    for name, text in (quotas | {"meminfo": meminfo}).items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(capacity, "_PROC", tmp_path)
    monkeypatch.setattr(capacity, "_CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(cores)))
    assert capacity.processes(int(card * GIB)) == expected


def test_the_run_keeps_to_the_bound_and_large_tests_run_alone(monkeypatch, tmp_path):
    running, beside, lock, pair = set(), {}, threading.Lock(), threading.Barrier(2, timeout=30)

    def run_command(name, command, deadline, variables):
        with lock:
            running.add(name)
            beside[name] = len(running) - 1
        if name in first_two:
            pair.wait()
        threading.Event().wait(0.002)
        with lock:
            running.remove(name)
        return gpu_run.Outcome(name, "ok", "")

    files = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/**/test_*.py"))
    first_two, stages = files[:2], gpu_run.stages
    monkeypatch.setattr(gpu_run, "run_command", run_command)
    monkeypatch.setattr(gpu_run, "stages", lambda sm, folder, _, *a: stages(sm, folder, False, *a))
    monkeypatch.setattr(capacity, "processes", lambda _: 2)
    monkeypatch.setattr("resource.setrlimit", lambda *_: None)
    assert gpu_run.main(["--rehearse", f"--results={tmp_path}"]) == 0
    assert set(files) < set(beside)
    assert max(beside.values()) == 1
    large = {name: count for name, count in beside.items() if name.endswith(", large")}
    assert set(large.values()) == {0}
    assert "tests/algorithms/test_lu.py, large" in large


def test_a_narrow_machine_gets_longer_but_its_timings_do_not(tmp_path):
    wide, narrow = (gpu_run.stages(90, tmp_path, False, width) for width in (64, 2))
    assert {a.name: b.seconds / a.seconds for a, b in zip(wide, narrow, strict=True)} == {
        **dict.fromkeys(("primitives", "headline", "bench"), 1),
        **{"compile": 8, "tests": 8, "sanitizer": 4},
    }


def test_commands_that_never_got_their_turn_are_counted(tmp_path):
    stage = gpu_run.Stage("tests", 0, {name: ["true"] for name in "abc"})
    (line,), passed = gpu_run.run_stages([stage], tmp_path, {})
    assert (passed, line.endswith("FAILED: 3 not started in time")) == (False, True)


@pytest.mark.parametrize(
    ("free", "skipped"), [(7, [True, True, False]), (15, [True, False, False]), (23, [False] * 3)]
)
def test_a_test_that_the_card_cannot_hold_is_skipped(monkeypatch, free, skipped):
    cupy = SimpleNamespace(
        get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda: None),
        cuda=SimpleNamespace(runtime=SimpleNamespace(memGetInfo=lambda: (free * GIB, 80 * GIB))),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)

    def skips(name):
        try:
            lacking.require_card_memory(name)
        except pytest.skip.Exception:
            return True
        return False

    names = "test_a_batch_past_2_to_the_31_elements", "test_offsets_past_2_to_the_31_elements[4]"
    assert [*map(skips, (*names, "test_small"))] == skipped
    text = "".join(path.read_text() for path in ROOT.glob("tests/a*/test_*.py"))
    assert all(f"def {name.partition('[')[0]}(" in text for name in names)


def pytest_without(packages, *arguments):
    program = f"""if True:
        import os, sys
        from importlib.machinery import PathFinder

        class Hiding(PathFinder):
            @classmethod
            def find_spec(cls, name, *rest):
                return None if name in {packages!r} else super().find_spec(name, *rest)

        sys.meta_path[sys.meta_path.index(PathFinder)] = Hiding
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # That of hypothesis would find it.
        import pytest
        sys.exit(pytest.main())
    """
    options = ["-q", "-rs", "-p", "no:cacheprovider"]
    command = [sys.executable, "-c", program, *options, *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout


def test_a_missing_package_skips_only_the_tests_that_need_it(tmp_path):
    (tmp_path / "test_whole.py").write_text("import dask.array\ndef test_lazy(): pass\n")
    (tmp_path / "test_some.py").write_text(
        "from hypothesis import given, settings, strategies as st\n"
        "@settings(max_examples=3)\n@given(st.integers().map(str))\ndef test_property(x): pass\n"
        "def test_plain(): pass\n"
        "def test_layer(): import cholsolve.torch\n"
        "def test_chart(): from matplotlib.figure import Figure\n"
        "def test_typo(): import cholsolve.tourch\n"
    )
    hidden = {"dask", "hypothesis", "matplotlib", "torch"}
    output = pytest_without(hidden, "-p", "tests.conftest", tmp_path)
    assert "1 failed, 1 passed, 4 skipped" in output
    assert set(re.findall(r"(\w+) is not installed", output)) == hidden


@pytest.mark.slow
def test_the_suite_is_collected_with_no_optional_package():
    output = pytest_without({*lacking.OPTIONAL, "hypothesis"}, "--collect-only", "tests")
    assert re.search(r"tests collected \(\d+ deselected\) in", output.splitlines()[-1]), output[
        -3000:
    ]
    assert "tests/algorithms/test_lu.py::" in output


@pytest.mark.slow
def test_a_failing_test_does_not_leave_enable_on(tmp_path):
    pytest.importorskip("torch", reason="PyTorch is not installed")
    (tmp_path / "test_two.py").write_text(
        "import torch, cholsolve.torch\n"
        "def kernels(): return torch._C._dispatch_dump('aten::linalg_cholesky_ex')\n"
        "before = kernels()\n"
        "def test_failing(): cholsolve.torch.enable(cpu=True); assert kernels() == before\n"
        "def test_next(): assert kernels() == before\n"
    )
    assert "1 failed, 1 passed" in pytest_without(set(), "-p", "tests.conftest", tmp_path)
