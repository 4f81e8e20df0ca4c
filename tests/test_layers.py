"""The layout that docs/architecture.md gives: its folders, and imports only downwards."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import ROOT

LAYERS = (
    *(
        "released",
        "errors",
        "runtime",
        "emulator",
        "tuning",
        "launches",
        "algorithms",
        "dispatch",
        "vendor",
    ),
    "steered",
    *("api", "__init__", "grad", "scipy", "cupy", "torch", "jax", "dask"),
    *("measure", "cli", "__main__"),
)
WITH_CUPY = "runtime/cu", "vendor/cu", "cupy/", "measure/machine.py"
# The only places that may load each of these, so that the rest works without them.
OPTIONAL = {
    "cupy": (*WITH_CUPY, "grad/pullback.py", "torch/gpu.py", "jax/gpu.py"),
    "cupyx": WITH_CUPY,
    "torch": ("torch/", "measure/machine.py"),
    "jax": ("jax/",),
    "cffi": ("jax/xla.py",),
    "dask": ("dask/",),
    "scipy": ("scipy/", "measure/"),
    "matplotlib": ("measure/benchmark/report.py",),
    "tqdm": ("runtime/progress.py",),
    "bench": (),
    "tests": (),
}


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def breaches(path, source):
    own = LAYERS.index(Path(path).parts[0].removesuffix(".py"))
    for name in imported(source):
        package, second, *_ = f"{name}.".split(".")
        layer = LAYERS.index(second if second in LAYERS else "__init__")
        upwards = package == "cholsolve" and layer > own
        if upwards or not package or not path.startswith(OPTIONAL.get(package, "")):
            yield f"{path} imports {name}"


def test_imports_point_downwards():
    files = {str(p.relative_to(ROOT / "cholsolve")): p for p in (ROOT / "cholsolve").rglob("*.py")}
    assert {Path(name).parts[0].removesuffix(".py") for name in files} == set(LAYERS)
    assert [line for name, p in files.items() for line in breaches(name, p.read_text())] == []


@pytest.mark.parametrize(
    "source",
    [
        "from cholsolve.dispatch.call import Call",
        "from cholsolve import api",
        "def late():\n    from cholsolve import gemm",
        "import cholsolve",
        "from ..api import call",
        "import torch",
        "from bench import report",
    ],
)
def test_the_check_can_fail(source):
    assert list(breaches("launches/gemm.py", source))


def import_order(sources):
    """Raises if these modules import each other, even inside a function."""
    graph = {
        module: {name if name in sources else name.rpartition(".")[0] for name in imported(source)}
        for module, source in sources.items()
    }
    return list(graphlib.TopologicalSorter(graph).static_order())


def test_there_is_no_import_cycle():
    sources = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): (
            path.read_text()
        )
        for folder in ("cholsolve", "bench", "tests")
        for path in (ROOT / folder).rglob("*.py")
    }
    assert {"cholsolve", "bench.tune"} <= set(import_order(sources))
    with pytest.raises(graphlib.CycleError):
        import_order(
            sources | {"cholsolve.measure.measurement": "def late(): from bench import benchmark"}
        )


def test_importing_the_package_loads_nothing_optional():
    program = "import sys, cholsolve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert "cholsolve.api" in loaded
    assert not {"cholsolve.measure", *OPTIONAL}.intersection(loaded)


def test_the_docs_give_the_same_order():
    listed = re.findall(r"^\| `cholsolve/(\w+)`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert listed[::-1] == [layer for layer in LAYERS if (ROOT / "cholsolve" / layer).is_dir()]


def test_kernels_are_in_small_folders_by_family():
    folders = list((ROOT / "kernels").iterdir())
    launched = {path.stem for path in ROOT.glob("cholsolve/launches/*.py")}
    assert {folder.name for folder in folders} - launched == {"core", "probes"}
    assert max(len(list(folder.iterdir())) for folder in folders) <= 22


def test_a_family_includes_only_core_and_its_own_headers():
    for path in (ROOT / "kernels").rglob("*.cu*"):
        for name in re.findall(r"^#include (.+)", path.read_text(), re.M):
            assert re.fullmatch(rf'"(core|{path.parent.name})/\w+\.cuh"', name), path


def test_tests_are_in_small_folders_that_mirror_the_package():
    folders = {path.parent for path in ROOT.glob("tests/*/*.py")}
    assert {f.name for f in folders} <= {*LAYERS, "bench", "kernels", "cupy", "support"}
    assert max(len(list(folder.glob("*.*"))) for folder in (ROOT / "tests", *folders)) <= 22


def test_only_its_own_tests_import_more_of_bench_than_the_rehearsal():
    users = {
        path.parent.name
        for path in ROOT.glob("tests/**/*.py")
        for name in imported(path.read_text())
        if re.match(r"bench\b(?!\.(rehearsal|host_library))", name)
    }
    assert users == {"bench"}


def test_each_test_that_the_stand_in_driver_skips_exists():
    # Importing the plugin would tell the `standin` fixture that it is in use.
    plugin = (ROOT / "tests/support/standin/__init__.py").read_text()
    table = re.search(r"^SKIPPED = .*?^}", plugin, re.M | re.S)[0]
    parts = re.findall(r'^    "(.+?)":', table, re.M)
    ids = "\n".join(
        f"{path.relative_to(ROOT)}::{name}"
        for path in ROOT.glob("tests/**/test_*.py")
        for name in re.findall(r"^def (test_\w+)", path.read_text(), re.M)
    )
    assert parts
    assert [part for part in parts if part not in ids] == []
