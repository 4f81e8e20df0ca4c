"""Imports point only downwards, in the order that docs/architecture.md gives."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = (
    *("errors", "runtime", "emulator", "tuning", "launches", "algorithms", "api", "__init__"),
    *("grad", "torch", "dask", "matrix_file", "__main__"),
)
FAMILIES = ("cholesky", "trsm", "gemm", "lu", "qr", "eigh", "eig")
# The only places that may load each of these, so that the rest works without them.
OPTIONAL = {
    "cupy": ("runtime/cuda.py", "grad/pullback.py", "torch/gpu.py"),
    "cupyx": ("runtime/cuda.py",),
    "torch": ("torch/",),
    "dask": ("dask/",),
    "scipy": ("matrix_file.py",),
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
        "from cholsolve.api.call import Call",
        "from cholsolve import api",
        "def late():\n    from cholsolve import gemm",
        "import cholsolve",
        "from ..api import call",
        "import torch",
        "from bench import gates",
    ],
)
def test_the_check_can_fail(source):
    assert list(breaches("launches/gemm.py", source))


def test_the_docs_give_the_same_order():
    listed = re.findall(r"^\| `cholsolve/(\w+)`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert listed[::-1] == [layer for layer in LAYERS if (ROOT / "cholsolve" / layer).is_dir()]


def test_kernels_are_in_small_folders_by_family():
    folders = list((ROOT / "kernels").iterdir())
    assert {folder.name for folder in folders} == {"core", "util", *FAMILIES}
    assert max(len(list(folder.iterdir())) for folder in folders) <= 22


def test_a_family_includes_only_core_and_its_own_headers():
    for path in (ROOT / "kernels").rglob("*.cu*"):
        for name in re.findall(r"^#include (.+)", path.read_text(), re.M):
            assert re.fullmatch(rf'"(core|{path.parent.name})/\w+\.cuh"', name), path
